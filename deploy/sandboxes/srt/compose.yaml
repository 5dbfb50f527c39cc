services:
  srt:
    image: localhost/srt:1
    user: "999"
    working_dir: /srv
    cap_drop: [ALL]
    read_only: true
    tmpfs:
      # Needed for node's bind of /tmp/srt-mux-1-0.sock, in a first start.
      - "/tmp:mode=1777"
    pids_limit: 1600 # Needed for its threads and processes: twice the peak of 21 tasks, and 8 more, times 32 for a machine with 64 CPUs and not 2.
    security_opt:
      # Needed for bwrap's mount of /proc/self/fd/5, in a first start.
      - systempaths=unconfined
      - "apparmor=stackrig-srt-fe599c98"
      - no-new-privileges:true
      - "seccomp=./srt-seccomp.json"
