#!/bin/sh
# application_image.sh docker|podman NAME...
# Makes localhost/NAME:1 of the programs that Debian's packages have installed here. The entrypoints
# do what those of the official images do: they hand the data to the server's user, and become it.
set -eu

engine=$1
shift

# Copies programs into $root, each with its libraries.
take() {
    for name; do
        program=$(command -v "$name" || echo "$name")
        install -D "$program" "$root$program"
        ldd "$program" 2>/dev/null | grep -o '/[^ ]*' | xargs -r cp --parents -nL -t "$root"
    done
}

with_shell() {
    mkdir -p "$root/usr/bin" "$root/etc" "$root/run" "$root/var"
    install -d -m 1777 "$root/tmp"
    ln -s usr/bin "$root/bin"
    ln -s ../run "$root/var/run"
    install "$(command -v busybox)" "$root/usr/bin/busybox"
    for applet in cat grep id ls mktemp rm sleep touch wget; do
        ln -s busybox "$root/usr/bin/$applet"
    done
    take dash find chown chmod mkdir setpriv
    ln -s dash "$root/usr/bin/sh"
    printf 'root:x:0:0::/root:/bin/sh\n%s:x:999:999::/:/bin/sh\n' "$1" >"$root/etc/passwd"
    printf 'root:x:0:\n%s:x:999:\n' "$1" >"$root/etc/group"
    { echo '#!/bin/sh -e' && cat; } >"$root/entrypoint"
    chmod 755 "$root/entrypoint"
}

redis() {
    with_shell redis <<'END'
if [ "$(id -u)" = 0 ]; then
    find . ! -user redis -exec chown redis '{}' +
    exec setpriv --reuid redis --regid redis --clear-groups "$0" "$@"
fi
umask 077
exec "$@"
END
    take redis-server redis-cli
    install -d -o 999 -g 999 "$root/data"
    changes='WORKDIR /data
VOLUME /data
CMD ["redis-server", "--appendonly", "yes"]'
}

nginx() {
    with_shell nginx <<'END'
exec "$@"
END
    take /usr/sbin/nginx
    mkdir -p "$root/etc/nginx" "$root/var/cache/nginx" "$root/var/log/nginx" "$root/srv"
    echo welcome >"$root/srv/index.html"
    {
        echo 'user nginx; pid /var/run/nginx.pid; error_log stderr; events {} http { access_log off;'
        for kind in client_body proxy fastcgi uwsgi scgi; do
            echo "${kind}_temp_path /var/cache/nginx/$kind;"
        done
        echo 'server { listen 80; root /srv; } }'
    } >"$root/etc/nginx/nginx.conf"
    changes='STOPSIGNAL SIGQUIT
CMD ["/usr/sbin/nginx", "-g", "daemon off;"]'
}

postgres() {
    with_shell postgres <<'END'
mkdir -p "$PGDATA" /var/run/postgresql
chmod 700 "$PGDATA" || :
chmod 3775 /var/run/postgresql || :
if [ "$(id -u)" = 0 ]; then
    find "$PGDATA" /var/run/postgresql ! -user postgres -exec chown postgres '{}' +
    exec setpriv --reuid postgres --regid postgres --clear-groups "$0" "$@"
fi
[ -s "$PGDATA/PG_VERSION" ] || initdb --no-sync --locale=C --auth=trust
exec "$@"
END
    bin=$(echo /usr/lib/postgresql/*/bin)
    take "$bin/postgres" "$bin/initdb" "$bin/psql" "$bin/pg_isready"
    cp -r --parents /usr/share/postgresql/[0-9]* /usr/share/zoneinfo/UTC "$root"
    cp --parents "${bin%/bin}"/lib/plpgsql.so "${bin%/bin}"/lib/dict_snowball.so "$root"
    install -d -o 999 -g 999 -m 1777 "$root/var/lib/postgresql/data" "$root/run/postgresql"
    changes="ENV PATH=$bin:/usr/bin
ENV PGDATA=/var/lib/postgresql/data
VOLUME /var/lib/postgresql/data
STOPSIGNAL SIGINT
CMD [\"postgres\"]"
}

# It has no shell and no entrypoint.
memcached() {
    take /usr/bin/memcached
    mkdir -p "$root/etc"
    echo 'memcache:x:999:999::/:/none' >"$root/etc/passwd"
    changes='CMD ["/usr/bin/memcached", "-u", "memcache"]'
}

# Each of the rest runs something in a sandbox of its own.
with_command() {
    with_shell user <<'END'
exec "$@"
END
    mkdir "$root/srv"
    changes="ENV HOME=/tmp
WORKDIR /srv
CMD $1"
}

from_npm() {
    npm install --silent --force --prefix "$root/opt" "$1"
}

bwrap() {
    with_command '["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "id"]'
    take /usr/bin/bwrap
}

codex() {
    with_command '["codex", "sandbox", "--", "id"]'
    take /usr/bin/bwrap
    from_npm @openai/codex@0.177.3-linux-x64
    mv "$root"/opt/node_modules/@openai/codex/vendor/*/bin/codex "$root/usr/bin"
    rm -r "${root:?}/opt"
}

srt() {
    with_command '["node", "/opt/node_modules/.bin/srt", "id"]'
    take /usr/bin/bash /usr/bin/bwrap /usr/bin/env /usr/bin/node /usr/bin/rg /usr/bin/socat
    ln -s busybox "$root/usr/bin/which"
    from_npm @anthropic-ai/sandbox-runtime@0.0.78
}

chromium() {
    with_command '["/usr/lib/chromium/chromium", "--headless", "--disable-gpu", "--remote-debugging-port=9222", "data:text/html,hello"]'
    take /usr/lib/chromium/chromium /usr/lib/chromium/chrome_crashpad_handler \
        /usr/lib/*/libsoftokn3.so /usr/lib/*/libfreeblpriv3.so
    cp -r --parents /usr/lib/chromium/*.pak /usr/lib/chromium/*.bin /usr/lib/chromium/*.dat \
        /usr/lib/chromium/locales /etc/fonts /usr/share/fonts/truetype/dejavu/DejaVuSans.ttf "$root"
}

gvisor() {
    with_command '["runsc", "--rootless", "--ignore-cgroups", "--network=none", "do", "id"]'
    take /usr/bin/runsc
}

rootless() {
    with_command '["podman", "--storage-driver=vfs", "--events-backend=none", "run", "--network=none", "--cgroups=disabled", "--rootfs", "/srv", "/id"]'
    take /usr/bin/podman /usr/bin/conmon /usr/bin/crun /usr/lib/podman/netavark
    install -D "$(command -v busybox)" "$root/srv/id"
    mkdir "$root/srv/dev" "$root/srv/etc" "$root/srv/proc" "$root/srv/run" "$root/srv/sys"
    chown -R 999:999 "$root/srv"
    install -d -m 1777 "$root/var/tmp"
}

for image; do
    root=$(mktemp -d)
    chmod 755 "$root"
    "$image"
    [ ! -e "$root/entrypoint" ] || changes="$changes
ENTRYPOINT [\"/entrypoint\"]"
    set --
    while read -r change; do
        set -- "$@" --change "$change"
    done <<END
$changes
END
    tar -C "$root" -c . | "$engine" import "$@" - "localhost/$image:1" >/dev/null
    rm -r "$root"
done
