services:
  gvisor:
    image: localhost/gvisor:1
    user: "999"
    working_dir: /srv
    cap_drop: [ALL]
    read_only: true
    tmpfs:
      # Needed for runsc's mkdirat of /tmp/runsc-do4202520395, in a first start.
      - "/tmp:mode=1777"
    pids_limit: 2432 # Needed for its threads and processes: twice the peak of 34 tasks, and 8 more, times 32 for a machine with 64 CPUs and not 2.
    security_opt:
      # Needed for runsc's mkdirat of /proc/fs/proc, in a first start.
      - apparmor=unconfined
      - no-new-privileges:true
      - "seccomp=./gvisor-seccomp.json"
