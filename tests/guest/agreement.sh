#!/bin/bash
# agreement.sh compose|quadlet|pod [ARCHIVE [FIRST [STEP]]]
# Hardens each image of application_image.sh in several ways. `check` must say of each what the
# form's own tool shows over a first start and a restart with data. FIRST and STEP pick some rows.
# With no archive, it makes the images of this machine's packages.
# shellcheck disable=SC2317 # Each form's functions are called by its name.
set -u

form=$1
archive=${2:-/var/tmp/agreement.tar}
first=${3:-0}
step=${4:-1}

# A dash leaves the field out. Capabilities are those that stay, and `none` drops them all.
# image    capabilities                             user  root  tmpfs                  pids
variants='
redis      SETUID,SETGID                            -     -     -                      -
nginx      CHOWN,SETUID,SETGID,NET_BIND_SERVICE     -     ro    /var/cache/nginx,/run  -
memcached  none                                     -     -     -                      -
redis      SETUID,SETGID,DAC_OVERRIDE               -     ro    -                      -
postgres   SETUID,SETGID                            -     -     -                      -
memcached  none                                     999   ro    -                      -
nginx      -                                        -     ro    -                      -
postgres   none                                     999   -     -                      -
redis      none                                     -     -     -                      -
redis      none                                     999   ro    -                      -
redis      -                                        1234  -     -                      -
redis      -                                        -     -     -                      3
redis      -                                        -     -     -                      100
nginx      none                                     -     -     -                      -
nginx      -                                        999   -     -                      -
postgres   none                                     -     -     -                      -
postgres   CHOWN,DAC_OVERRIDE,FOWNER,SETUID,SETGID  -     ro    /run/postgresql,/tmp   -
memcached  SETUID,SETGID                            -     ro    -                      -
memcached  -                                        -     -     -                      3'

declare -A test=([redis]='redis-cli set a b' [nginx]='wget -qO- 127.0.0.1'
    [postgres]='pg_isready -U postgres' [memcached]='')
declare -A data=([redis]=/data [postgres]=/var/lib/postgresql/data)

# Prints the format with the value, unless the value is left out.
field() {
    # shellcheck disable=SC2059 # The format is this script's own.
    [[ $2 == - || -z $2 ]] || printf "$1\n" "$2"
}

write_compose() {
    file=compose.yaml
    {
        printf 'volumes: {data: {}}\nservices:\n  app:\n    image: localhost/%s:1\n' "$image"
        field '    volumes: ["data:%s"]' "${data[$image]-}"
        field '    healthcheck: {test: [CMD, "%s"]}' "${test[$image]// /\", \"}"
        field '    cap_drop: [ALL]\n    cap_add: [%s]' "${capabilities/#none/ }"
        field '    user: "%s"' "$user"
        field '    read_only: true%.0s' "$root"
        field '    tmpfs: [%s]' "$tmpfs"
        field '    pids_limit: %s' "$pids"
        echo '    security_opt: ["no-new-privileges:true"]'
    } >"$file"
}
load_compose() { docker load --input "$archive"; }
start_compose() { docker compose up --detach; }
runs_compose() { [[ $(docker compose ps --quiet --status running) ]]; }
exec_compose() { docker compose exec -T app "$@"; }
stop_compose() { docker compose stop; }
remove_compose() { docker compose down --volumes; }

write_quadlet() {
    file=$name.container
    kept=${capabilities/#none/ }
    {
        printf '[Container]\nImage=localhost/%s:1\nNoNewPrivileges=true\n' "$image"
        field "Volume=$name:%s" "${data[$image]-}"
        field 'HealthCmd=%s' "${test[$image]}"
        field 'DropCapability=all\nAddCapability=%s' "${kept//,/ }"
        field 'User=%s' "$user"
        field 'ReadOnly=true%.0s' "$root"
        field '%s' "$([[ $tmpfs == - ]] || echo "Tmpfs=${tmpfs//,/$'\n'Tmpfs=}")"
        field 'PidsLimit=%s' "$pids"
    } >"$file"
}
load_quadlet() { podman load --input "$archive"; }
start_quadlet() {
    install -D "$file" "/run/containers/systemd/$file"
    systemctl daemon-reload
    systemctl start "$name"
}
runs_quadlet() { systemctl is-active "$name"; }
exec_quadlet() { podman exec "systemd-$name" "$@"; }
stop_quadlet() { systemctl stop "$name"; }
remove_quadlet() {
    rm "/run/containers/systemd/$file"
    podman volume rm --force "$name"
}

write_pod() {
    file=pod.yaml
    IFS=, read -ra paths <<<"${data[$image]-}${data[$image]+,}${tmpfs#-}"
    {
        printf 'apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\nspec:\n  volumes:\n' "$name"
        for at in "${!paths[@]}"; do echo "    - {name: v$at, emptyDir: {}}"; done
        printf '  containers:\n    - name: app\n      image: localhost/%s:1\n' "$image"
        echo '      volumeMounts:'
        for at in "${!paths[@]}"; do echo "        - {name: v$at, mountPath: ${paths[at]}}"; done
        field '      readinessProbe: {exec: {command: ["%s"]}, timeoutSeconds: 30}' \
            "${test[$image]// /\", \"}"
        printf '      securityContext:\n        allowPrivilegeEscalation: false\n'
        field '        capabilities: {drop: [ALL], add: [%s]}' "${capabilities/#none/ }"
        field '        runAsUser: %s' "$user"
        field '        readOnlyRootFilesystem: true%.0s' "$root"
    } >"$file"
}
load_pod() { ctr --namespace=k8s.io images import "$archive"; }
of_pod() { kubectl get pod "$name" --output="jsonpath={.status.containerStatuses[0].$1}"; }
# The kubelet starts a stopped container again, over the same emptyDir.
start_pod() {
    kubectl apply --filename="$file"
    until [[ $(of_pod containerID) != "$stopped" ]]; do sleep 1; done
}
runs_pod() { [[ $(of_pod state.running) ]]; }
exec_pod() { kubectl exec "$name" -- "$@"; }
stop_pod() {
    stopped=$(of_pod containerID)
    ctr --namespace=k8s.io tasks kill --signal=INT "${stopped#*//}"
}
remove_pod() { kubectl delete --filename="$file" --now; }

serves() {
    "start_$form" || return
    sleep 8
    for _ in {1..30}; do
        "runs_$form" || return
        # shellcheck disable=SC2086 # The test is to be split.
        if [[ -z ${test[$image]} ]] || "exec_$form" ${test[$image]}; then
            "stop_$form"
            return 0
        fi
        sleep 2
    done
    return 1
}

if (($# == 1)); then
    "$(dirname "$0")/../application_image.sh" docker "${!test[@]}" || exit
    docker save --output "$archive" localhost/{redis,nginx,postgres,memcached}:1 || exit
fi
"load_$form" >/dev/null || exit
cd "$(mktemp -d)" || exit
flags=()
[[ $form != pod ]] || flags=(--engine-arg=--context=lab)
failed=0
row=-1
while read -r image capabilities user root tmpfs pids <&3; do
    [[ $image ]] || continue
    ((row += 1, row >= first && (row - first) % step == 0)) || continue
    # A pod has no field for it.
    [[ $form != pod || $pids == - ]] || continue
    name=agreement$row
    stopped=
    mkdir "$name" && cd "$name" || exit
    "write_$form"
    { serves && serves; } &>real
    real=$(($? != 0))
    "remove_$form" &>>real
    SECONDS=0
    stackrig check --cause-time 0 --policy "$file" --allow-restart "${flags[@]}" &>out
    checked=$?
    echo "$form $image $capabilities $user $root $tmpfs $pids: $real, and check $checked in $SECONDS s"
    if ((checked != real)); then
        cat "$file" real out
        failed=1
    fi
    cd ..
done 3<<<"$variants"
exit $failed
