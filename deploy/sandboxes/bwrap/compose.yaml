services:
  bwrap:
    image: localhost/bwrap:1
    user: "999"
    working_dir: /srv
    cap_drop: [ALL]
    read_only: true
    pids_limit: 640 # Needed for its threads and processes: twice the peak of 6 tasks, and 8 more, times 32 for a machine with 64 CPUs and not 2.
    security_opt:
      # Needed for bwrap's mount of /proc/self/fd/5, in a first start.
      - systempaths=unconfined
      - "apparmor=stackrig-bwrap-fe599c98"
      - no-new-privileges:true
      - "seccomp=./bwrap-seccomp.json"
