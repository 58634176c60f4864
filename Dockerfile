# Builds the program. Any image with Node 24, npm and a shell will do.
ARG BASE=node:24-slim
# Runs it. It has Node 24 at /nodejs/bin/node, and no shell or package manager.
ARG RUNTIME=gcr.io/distroless/nodejs24-debian13:nonroot

# The bundle is the same for every architecture, so no build needs an emulator.
FROM --platform=$BUILDPLATFORM ${BASE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY scripts/bundle.ts scripts/
COPY src src
RUN npm run bundle

FROM ${RUNTIME}
ENV NODE_ENV=production PATH=/nodejs/bin:/usr/local/bin:/usr/bin:/bin
WORKDIR /app
COPY package.json ./
COPY deploy deploy
COPY --from=build /app/bundle dist
# Numeric, or the kubelet cannot verify runAsNonRoot.
USER 65532:65532
EXPOSE 9743 9744
ENTRYPOINT ["/nodejs/bin/node", "/app/dist/cli.js"]
