# Untested. Set POSTGRES_PASSWORD to letters and digits, and run `docker compose up` in this folder.
services:
  abplatform:
    build: {context: ../.., dockerfile: examples/deploy/Dockerfile}
    environment:
      ABPLATFORM_DATABASE_URL: postgresql://abplatform:${POSTGRES_PASSWORD:?}@postgres/abplatform
      FORWARDED_ALLOW_IPS: "*"   # the port is open only to a proxy on this machine
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["../../experiments:/home/abplatform/experiments:ro"]
    depends_on: {postgres: {condition: service_healthy}}
    restart: unless-stopped
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: abplatform
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    healthcheck: {test: "pg_isready -h 127.0.0.1 -U abplatform", interval: 2s, retries: 30}
    volumes: ["data:/var/lib/postgresql/data"]
    restart: unless-stopped
volumes:
  data:
