services:
  chromium:
    image: localhost/chromium:1
    user: "999"
    command: [/usr/lib/chromium/chromium, --headless, --disable-gpu, --remote-debugging-port=9222, "data:text/html,hello"]
    healthcheck:
      test: [CMD, wget, -qO-, "127.0.0.1:9222/json"]
    cap_drop: [ALL]
    read_only: true
    tmpfs:
      # Needed for chromium's mkdir of /tmp/.config, in a first start.
      - "/tmp:mode=1777"
    pids_limit: 4697 # Needed for its peak of 117 tasks, and the engine's own limit.
    security_opt:
      - "apparmor=stackrig-chromium-128c7997"
      - no-new-privileges:true
      - "seccomp=./chromium-seccomp.json"
