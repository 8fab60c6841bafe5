# Runs CTest, with each program of a known framework behind framework.sh. Then it sends CTest's own report.
here=${0%/*}
command -v ctest >/dev/null || exec ctest

# A project may build its tests, and tell CTest of none.
if [[ $1 == --test-dir ]] && ctest "$@" -N | grep -qx 'Total Tests: 0'; then
  find "$PWD/$2" -name CMakeFiles -prune -o -name _deps -prune -o -type f -executable -iname '*test*' ! -name '*.*' \
    -printf 'add_test([=[%f]=] [=[%p]=])\n' | sort >"$2/CTestTestfile.cmake"
fi

ctest "$@" -N -V | sed -n 's/^[0-9]*: Test command: \(\([^ \\]\|\\.\)*\).*/\1/p' | sort -u | while read program; do
  [[ -w $program && ! -e $program.real ]] || continue
  # A framework that is a shared library leaves only its names in the program.
  if grep -qE 'N7testing8internal|libgtest' "$program"; then framework=gtest
  elif grep -qE 'N5Catch' "$program"; then framework=catch2
  elif grep -qE 'N7doctest.*XmlReporter' "$program"; then framework=doctest
  elif grep -qF UnityDefaultTestRun "$program"; then framework=unity
  else continue
  fi
  mv "$program" "$program.real"
  printf '#!/bin/bash\nexec bash %q %s %q "$@"\n' "$here/framework.sh" $framework "$program.real" >"$program"
  chmod +x "$program"
done

words=()
for word; do [[ $word == --stop-on-failure ]] || words+=("$word"); done
ctest "${words[@]}" --parallel 1 --output-on-failure --output-junit "$here/ctest.xml"
{ echo '<program name="ctest">'; cat "$here/ctest.xml"; echo '</program>'; } >"$here/report"
