# For a tag such as v0.3.0: runs the checks, and publishes under the account that owns the repository.
name: Release
on:
  push:
    tags: ['v[0-9]+.[0-9]+.[0-9]+*']
permissions:
  contents: read
jobs:
  checks:
    uses: ./.github/workflows/ci.yaml
  publish:
    needs: checks
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
      # For signing with this workflow's identity, and no key.
      id-token: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: '24'
      # With it, the release script fetches the Helm that the tests use.
      - uses: mamba-org/setup-micromamba@v2
      - uses: azure/setup-helm@v4
      - uses: docker/setup-buildx-action@v3
      - uses: sigstore/cosign-installer@v3
      - name: Make the files
        run: |
          version=$(node --print 'require("./package.json").version')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "The tag is $GITHUB_REF_NAME, but package.json has the version $version." >&2
            exit 1
          fi
          registry="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
          printf 'VERSION=%s\nREGISTRY=%s\n' "$version" "$registry" >> "$GITHUB_ENV"
          npm run release -- --out "$RUNNER_TEMP/release" --image "$registry/taintkeeper"
      - name: Log in
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
      - name: Publish and sign the image
        run: |
          docker buildx build --platform linux/amd64,linux/arm64 --push --tag "$REGISTRY/taintkeeper:$VERSION" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --metadata-file "$RUNNER_TEMP/image.json" .
          digest=$(jq --raw-output '."containerimage.digest"' "$RUNNER_TEMP/image.json")
          cosign sign --yes --recursive "$REGISTRY/taintkeeper@$digest"
      - name: Publish the chart
        run: helm push "$RUNNER_TEMP/release/taintkeeper-$VERSION-chart.tgz" "oci://$REGISTRY/charts"
      - name: Publish the files
        run: |
          sums="$RUNNER_TEMP/release/SHA256SUMS"
          cosign sign-blob --yes --bundle "$sums.sigstore.json" "$sums"
          gh release create "$GITHUB_REF_NAME" "$RUNNER_TEMP"/release/* --verify-tag \
            --notes "[Upgrade notes]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs/install.md#upgrade)"
