# FRAMEWORK PROGRAM ARGUMENT...: runs a program of tests, and sends the report that it writes at its end.
# So a program that leaves early has passed nothing.
here=${0%/*} framework=$1 program=$2
shift 2
[[ $* != *-list[-_]* ]] || exec "$program" "$@"
echo "This program reports its own cases."
name=${program##*/} written=$(mktemp)
name=${name%.real}

send() {
  tail -n 2 "$written" | grep -qE '</(testsuites|Catch|Catch2TestRun|doctest)>' || return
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

# Unity only prints. Its line is that of the call, so the function's own is looked up.
as_xml() {
  tr -cd '\n -~' | sed 's/&/\&amp;/g; s/</\&lt;/g; s/"/\&quot;/g' | awk -F : '
    BEGIN { print "<testsuites>" }
    $2 ~ /^[0-9]+$/ && $3 ~ /^[A-Za-z0-9_]+$/ && $4 ~ /^(PASS|FAIL|IGNORE)$/ {
      for (line = 1; (getline text <$1) > 0 && text !~ "void +" $3 " *\\(.*[^;]$"; line++);
      close($1)
      printf "<testcase name=\"%s\" file=\"%s\" line=\"%d\" printed=\"1\">", $3, $1, line
      if ($4 == "FAIL") printf "<failure>%s:%s\n%s</failure>", $1, $2, substr($0, index($0, ":FAIL") + 6)
      if ($4 == "IGNORE") printf "<skipped/>"
      print "</testcase>"
    }
    /^[0-9]+ Tests [0-9]+ Failures/ { has_ended = 1 }
    END { if (has_ended) print "</testsuites>" }'
}

printed=$(mktemp)
if [[ $framework != gtest ]]; then
  # The project's own choice of a reporter gives way.
  words=()
  while (($#)); do
    case $1 in -r | --reporter) shift ;; -r[\ =]* | --reporter*) ;; *) words+=("$1") ;; esac
    shift
  done
  set -- "${words[@]}"
  case $framework in
    catch2) "$program" "$@" --reporter xml --out "$written" ;;
    doctest) "$program" "$@" --reporters=xml --out="$written" ;;
    unity) "$program" "$@" >"$printed" ;;
  esac
  status=$?
  [[ $framework != unity ]] || as_xml <"$printed" >"$written"
  send || send_crash $status
  exit $status
fi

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
