# From the repository's root:
#   docker build -f examples/deploy/Dockerfile -t godwit .
#   docker run -v godwit:/data -p 127.0.0.1:4222:4222 -p 127.0.0.1:8080:8080 -p 127.0.0.1:8222:8222 godwit
# There is no login until a config file sets one, so publish the ports on loopback only.
FROM node:22-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json tsconfig.json ./
COPY scripts scripts
COPY src src
COPY clients clients
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:22-bookworm-slim
COPY --from=build /app/package.json /app/package.json
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
RUN ln -s /app/dist/cli/main.js /usr/local/bin/godwit && install -d -o node -g node /data
USER node
VOLUME /data
EXPOSE 4222 8080 8222
HEALTHCHECK CMD ["node", "-e", "fetch('http://127.0.0.1:8222/healthz').then((reply) => process.exit(reply.ok ? 0 : 1))"]
ENTRYPOINT ["godwit"]
CMD ["up", "--addr", "0.0.0.0", "--store_dir", "/data"]
