ARG BASE=node:24-slim

# The bundle is the same on every architecture, so an image for another one needs no emulation.
FROM --platform=$BUILDPLATFORM ${BASE} AS build
WORKDIR /src
COPY package.json package-lock.json ./
# The secret is for a registry behind a private CA: --secret id=ca,src=FILE
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export NODE_EXTRA_CA_CERTS=/run/secrets/ca; fi; \
    npm ci --ignore-scripts --no-audit --loglevel=error
COPY . .
RUN npm run build && mkdir /commands && ln -s /app/dist/taintkeeper.js /commands/taintkeeper

FROM ${BASE}
COPY --from=build /src/package.json /src/LICENSE /app/
COPY --from=build /src/dist /app/dist
# For a pipeline that runs its own script in the image.
COPY --from=build /commands /usr/local/bin
# By number, so that the kubelet can tell that it is not root.
USER 1000:1000
# Left alone, V8 lets garbage take more memory than all that is in use.
ENTRYPOINT ["node", "--max-semi-space-size=4", "--heap-growing-percent=25", "/app/dist/taintkeeper.js"]
