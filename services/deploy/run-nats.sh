#!/bin/sh
# Usage: run-nats.sh CONFIG STORE_DIR
# Runs the nats-server of compose.yaml, with the login and the ASCHED_NO_FSYNC of the environment.
#
# After one failed write, as on a full disk, a stream takes nothing more until the server restarts, and Docker restarts
# no container for being unhealthy. So this stops the server then, and starts it again once the disk takes a write.
set -eu
umask 077
data=$2

refuse() {
  echo "$1" >&2
  exit 2
}

# Each byte is escaped, so that no character means anything to the server's parser.
quoted() {
  printf '"%s"' "$(printf %s "$1" | od -An -v -tx1 | tr -d '\n' | sed 's/ /\\x/g')"
}

for name in CREDENTIALS TLS_CA TLS_CERT TLS_KEY; do
  if printenv "ASCHED_$name" >/dev/null; then
    refuse "This NATS cannot demand ASCHED_$name. Use ASCHED_TOKEN, or ASCHED_USER with ASCHED_PASSWORD."
  fi
done
given=
for name in TOKEN USER PASSWORD; do
  value=$(printenv "ASCHED_$name") || continue
  [ -n "$value" ] || refuse "ASCHED_$name is empty. Give it a value, or unset it."
  case $value in
    \$2[abxy]\$*) refuse "ASCHED_$name starts like a bcrypt hash, and NATS would take it for one." ;;
  esac
  given="$given ASCHED_$name"
done
case $given in
  "") login= ;;
  " ASCHED_TOKEN") login="token: $(quoted "$ASCHED_TOKEN")" ;;
  " ASCHED_USER ASCHED_PASSWORD") login="user: $(quoted "$ASCHED_USER"), password: $(quoted "$ASCHED_PASSWORD")" ;;
  *) refuse "A login is ASCHED_TOKEN alone, or ASCHED_USER with ASCHED_PASSWORD, but this has$given." ;;
esac
case $(printf %s "${ASCHED_NO_FSYNC-}" | tr '[:upper:]' '[:lower:]') in
  "" | 0 | false | no | off) edit= ;;
  1 | true | yes | on) edit=/sync_interval/d ;;
  *) refuse "ASCHED_NO_FSYNC must be 1 or 0." ;;
esac

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkfifo "$scratch/log"
{
  sed "$edit" "$1"
  [ -z "$login" ] || printf '\nauthorization { %s }\n' "$login"
} >"$scratch/nats.conf"
mkdir -p "$data"
chmod 700 "$data"

has_room() {
  result=0
  dd if=/dev/urandom of="$data/probe" bs=1024k count=4 conv=fsync 2>/dev/null || result=1
  rm -f "$data/probe"
  return $result
}

server=
trap '[ -z "$server" ] || { kill "$server" && cat <&3 >&2; }; exit 0' TERM INT
while :; do
  until has_room; do
    echo "Nothing is scheduled: cannot write to $data, as when the disk is full. Make room, and it goes on." >&2
    sleep 2
  done
  nats-server --config "$scratch/nats.conf" 2>"$scratch/log" &
  server=$!
  exec 3<"$scratch/log"
  failed=
  while IFS= read -r line <&3; do
    printf '%s\n' "$line" >&2
    case $line in
      *"[ERR]"*"critical write error"* | *"[ERR]"*"no space left"* | *"[ERR]"*"quota exceeded"*)
        [ -n "$failed" ] || kill "$server"
        failed=1
        ;;
    esac
  done
  status=0
  wait "$server" || status=$?
  server=
  [ -n "$failed" ] || exit "$status"
  sleep 1
done
