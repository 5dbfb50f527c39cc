services:
  codex:
    image: localhost/codex:1
    user: "999"
    working_dir: /srv
    cap_drop: [ALL]
    read_only: true
    tmpfs:
      # Needed for codex's mkdir of /tmp/codex-daemon-999, in a first start.
      - "/tmp:mode=1777"
    pids_limit: 1280 # Needed for its threads and processes: twice the peak of 16 tasks, and 8 more, times 32 for a machine with 64 CPUs and not 2.
    security_opt:
      # Needed for bwrap's mount of /proc/self/fd/4, in a first start.
      - systempaths=unconfined
      - "apparmor=stackrig-codex-fe599c98"
      - no-new-privileges:true
      - "seccomp=./codex-seccomp.json"
