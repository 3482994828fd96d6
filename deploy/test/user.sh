# A user of the gateway at $GATEWAY, who knows $TOWLINE_ADMIN_KEY.
export no_proxy='*'

# block TEXT: the first block of code in the gateway's manual that has the text.
block() {
  awk -v RS='```' -v text="$1" 'NR % 2 == 0 && index($0, text) { sub(/^[a-z]*\n/, ""); print; exit }' \
    "$repo/docs/gateway.md"
}

# walk_through also leaves the manual's function `api` defined.
walk_through() {
  eval "$(block auth/token)"
  eval "$(block sandbox/acquire)"
  same "$(eval "$(block sandbox/release)")" "$(block committed)"
  cd "$(mktemp -d -p /mnt)"
  mkdir project
  echo hello >project/file
  same "$(eval "$(block sessions/import)")" agent-safe
  cd "$OLDPWD"
  step "The walk-through ran through $GATEWAY"
}

# run ID COMMAND: retries as a client should, under one key.
run() {
  local body
  body=$(jq -nc --arg id "$1" --arg command "$2" '{sandbox_id: $id, command: $command}')
  api execute -d "$body" -H "Idempotency-Key: $SRANDOM$SRANDOM" --max-time 30 \
    --retry 120 --retry-delay 1 --retry-all-errors 2>>"$work/logs/retries.log" |
    jq -rs 'last | if .exit_code == 0 then .stdout else tojson | halt_error end'
}

sessions=()
rounds=0

# add_sessions N: each gets the lines that the others have by now.
add_sessions() {
  local id
  for _ in $(seq "$1"); do
    id=$(api sandbox/acquire -d '{}' | jq -er .sandbox_id)
    run "$id" "seq $rounds >lines; echo $id >~/name" >/dev/null
    sessions+=("$id")
  done
}

# intact: each session appends a line. One that was lost, or appended twice, shows.
intact() {
  local id
  rounds=$((rounds + 1))
  for id in "${sessions[@]}"; do
    same "$(run "$id" "echo $rounds >>lines; cat ~/name lines")" "$(echo "$id" && seq $rounds)"
  done
}

# while_working COMMAND...: keeps every session busy until the command has ended.
while_working() {
  "$@" >/dev/null &
  local pid=$!
  while kill -0 $pid 2>/dev/null; do
    intact
    sleep 1
  done
  wait $pid
  intact
  step "${#sessions[@]} sessions are intact after: $*"
}
