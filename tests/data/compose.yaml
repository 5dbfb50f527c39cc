x-hardened: &hardened
  cap_drop: [ALL]
  security_opt:
    - no-new-privileges:true
services:
  web:
    <<: *hardened
    image: registry.example/web:1
    cap_add:
      - NET_BIND_SERVICE
    pids_limit: 64
    read_only: true
    user: "1000:1000"
