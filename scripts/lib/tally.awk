# Counts the test cases in CTest's log. cmocka and spec/support/reporter.lua mark cases in the same way.
# A program that marks none is one case, and so is its failure outside any case, such as a leak.

function end_program() {
  if (program == "") return
  if (succeeded && !cases) passed++
  if (!succeeded && !failures) {
    failed++
    print "FAILED  " program (running == "" ? "" : ": " running)
  }
}

/^[0-9]+\/[0-9]+ Test: / { end_program(); program = $3; succeeded = cases = failures = 0; running = "" }
/^Command: / { found = $2 != "\"\"" } # CTest logs a missing program as passed.
/^Test Pass(ed\.| Reason:)$/ { succeeded = found }
/^\[ RUN      \] / { running = substr($0, 14); why = "" }
/^skipped: / { why = " (" substr($0, 10) ")" }

running != "" && /\[(       OK |  SKIPPED |  FAILED  )\] / {
  if (/\[ +OK/) passed++
  else if (/\[ +SKIPPED/) { skipped++; print "SKIPPED " program ": " running why }
  else { failed++; failures++; print "FAILED  " program ": " running }
  cases++
  running = ""
}

END {
  end_program()
  printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
}
