# FRAMEWORK PROGRAM ARGUMENT...: runs a program of tests, and sends the report that it writes at its end.
# So a program that leaves early has passed nothing.
here=${0%/*} framework=$1 program=$2
shift 2
[[ $* != *-list[-_]* ]] || exec "$program" "$@"
echo "This program reports its own cases."
name=${program##*/} written=$(mktemp)
name=${name%.real}

send() {
  tail -n 2 "$written" | grep -qE '</(testsuites|Catch|Catch2TestRun)>' || return
  text=$(<"$written")
  echo "<program name=\"${name//[^[:alnum:]_.+-]/_}\">${text//"$(<"$here/workspace")/"/}</program>" >"$here/report"
  : >"$written"
}

# STATUS SUITE NAME
send_crash() {
  echo "<testsuites><testcase classname='$2' name='$3'>" >"$written"
  echo "<failure message='It ended early, with exit code $1.'/></testcase></testsuites>" >>"$written"
  send
}

if [[ $framework == catch2 ]]; then
  "$program" "$@" --reporter xml --out "$written"
  status=$?
  send || send_crash $status
  exit $status
fi

printed=$(mktemp)
"$program" "$@" --gtest_output="xml:$written" | tee "$printed"
status=${PIPESTATUS[0]}
send && exit $status

# The case that was running has failed. Each other gets a process of its own.
crashed=$(sed -n 's/.*\[ RUN      \] //p' "$printed" | tail -n 1)
[[ $crashed ]] || { send_crash $status; exit 1; }
send_crash $status "${crashed%%.*}" "${crashed#*.}"
for case in $("$program" "$@" --gtest_list_tests | awk '/^[^ ]+\.( |$)/ { suite = $1 } /^  / { print suite $1 }'); do
  [[ $case != "$crashed" ]] || continue
  "$program" "$@" --gtest_filter="$case" --gtest_output="xml:$written"
  status=$?
  send || send_crash $status "${case%%.*}" "${case#*.}"
done
exit 1
