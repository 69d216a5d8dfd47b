# Starts NATS with the token of the Secret. Given an empty one, NATS itself would let everybody in.
refuse() {
  echo "Not starting: the token in the Secret asched-nats $1. Set one, such as the output of: openssl rand -hex 24" >&2
  exit 1
}

case $TOKEN in
  *[\"\\]*) refuse "has a double quote or a backslash" ;;
  *[![:space:]]*) ;;
  *) refuse "is empty" ;;
esac

# NATS parses a variable's value, and would take one that starts with a digit for a number.
export QUOTED_TOKEN="\"$TOKEN\""
exec nats-server "$@"
