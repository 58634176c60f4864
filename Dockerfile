# Any image with Node 24, npm and a shell will do.
ARG BASE=node:24-slim

FROM ${BASE} AS dependencies
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --omit=dev --ignore-scripts --no-audit --no-fund

FROM ${BASE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY src src
RUN npm run build

FROM ${BASE}
ENV NODE_ENV=production
WORKDIR /app
COPY --from=dependencies /app ./
COPY --from=build /app/dist dist
COPY deploy deploy
# Numeric, or the kubelet cannot verify runAsNonRoot.
USER 65532:65532
EXPOSE 9743 9744
ENTRYPOINT ["node", "/app/dist/cli.js"]
