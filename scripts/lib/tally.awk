# Counts the test cases in CTest's log. cmocka and spec/support/reporter.lua mark cases in the same way.
# A program that marks none is one case, and so is its failure outside any case, such as a leak.

/^[0-9]+\/[0-9]+ Test: / { program = $3; cases = failures = 0; running = "" }
/^\[ RUN      \] / { running = substr($0, 14); why = "" }
/^skipped: / { why = " (" substr($0, 10) ")" }

running != "" && /^\[(       OK |  SKIPPED |  FAILED  )\] / {
  if (/^\[ +OK/) passed++
  else if (/^\[ +SKIPPED/) { skipped++; print "SKIPPED " program ": " running why }
  else { failed++; failures++; print "FAILED  " program ": " running }
  cases++
  running = ""
}

/^Test Pass(ed\.| Reason:)$/ && !cases { passed++ }
/^Test Fail(ed\.| Reason:)$/ && !failures {
  failed++
  print "FAILED  " program (running == "" ? "" : ": " running)
}

END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped }
