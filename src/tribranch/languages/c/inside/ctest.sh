# Runs CTest, with each program of GoogleTest or Catch2 behind framework.sh. Then it sends CTest's own report.
here=${0%/*}
command -v ctest >/dev/null || exec ctest

ctest "$@" -N -V | sed -n 's/^[0-9]*: Test command: \(\([^ \\]\|\\.\)*\).*/\1/p' | sort -u | while read program; do
  [[ -w $program && ! -e $program.real ]] || continue
  # A framework that is a shared library leaves only its names in the program.
  if grep -qE 'N7testing8internal|libgtest' "$program"; then framework=gtest
  elif grep -qE 'N5Catch' "$program"; then framework=catch2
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
