# docs/how-to/deploy.md shows how to use this. Each side is a profile, so neither starts by accident.
name: emuherd

x-emuherd: &emuherd
  image: emuherd
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      CAMB_VERSION: ${CAMB_VERSION:-}
      EXTRAS: ${EXTRAS:-}
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  coordinator:
    <<: *emuherd
    profiles: [coordinator]
    command: [emuherd, serve, campaign, --public, "${EMUHERD_HOST:-localhost}", --listen, 0.0.0.0, --port, "8350", --redis-port, "8351"]
    ports: ["8350:8350", "8351:8351"]
    volumes: ["coordinator:/data"]

  worker:
    <<: *emuherd
    profiles: [worker]
    command: [emuherd-worker, run]
    # To lend GPUs, build with EXTRAS=cuda, add 'gpus: all' here, and set gpu in the preferences.
    cpu_shares: 2 # Priority inside a container doesn't count against programs outside it.
    volumes: ["worker:/data"]

volumes:
  coordinator:
  worker:
