-- A busted output handler that marks cases as cmocka does, so that scripts/test counts both alike.

local MARKS = { success = "       OK ", pending = "  SKIPPED " }

return function()
  local busted = require "busted"
  local handler = require "busted.outputHandlers.base"()
  local running

  local function mark(text, name)
    io.write("[", text, "] ", name, "\n")
    io.flush()
  end

  local function on(channel, fn)
    busted.subscribe(channel, function(...)
      fn(...)
      return nil, true
    end)
  end

  -- What goes wrong outside a test, in a setup for one, counts as a case of its own.
  local function report(element, status, text)
    local name = running or (handler.getFullName(element) .. " (" .. element.descriptor .. ")")
    if not running then mark(" RUN      ", name) end
    io.write(text, "\n")
    if not running then mark(MARKS[status] or "  FAILED  ", name) end
  end

  local function report_failure(element, _, message, trace)
    report(element, "failure", tostring(message) .. (trace and trace.traceback or ""))
  end

  on({ "test", "start" }, function(element)
    running = handler.getFullName(element)
    mark(" RUN      ", running)
  end)
  on({ "test", "end" }, function(_, _, status)
    mark(MARKS[status] or "  FAILED  ", running)
    running = nil
  end)
  on({ "pending" }, function(element, _, message)
    report(element, "pending", "skipped: " .. tostring(message):gsub("^.-:%d+: ", ""))
  end)
  on({ "failure" }, report_failure)
  on({ "error" }, report_failure)
  return handler
end
