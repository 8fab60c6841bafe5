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

if [[ $framework == catch2 ]]; then
  "$program" "$@" --reporter xml --out "$written"
  status=$?
  send
  exit $status
fi

"$program" "$@" --gtest_output="xml:$written"
status=$?
send && exit $status

# One case has crashed, so each gets a process of its own.
cases=$("$program" "$@" --gtest_list_tests | awk '/^[^ ]+\.( |$)/ { suite = $1 } /^  / { print suite $1 }')
for case in $cases; do
  "$program" "$@" --gtest_filter="$case" --gtest_output="xml:$written"
  send || {
    echo "<testsuites><testcase classname='${case%%.*}' name='${case#*.}'>" >"$written"
    echo "<failure message='It crashed.'/></testcase></testsuites>" >>"$written"
    send
  }
done
exit 1
