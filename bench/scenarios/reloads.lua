-- 1,000 reloads under load, a fifth of them broken. It fails if a request does, if an event is lost, repeated or
-- run by a mix of versions, or if memory grows after the first 200.

local churn = require "bench.churn"
local machine = require "bench.machine"

local MOST_GROWTH = 1.1

return function()
  local rows = { { "Reloads", "Refused", "Requests accepted", "Events delivered", "Memory, MB" } }
  local run, settled = churn.start(), nil
  for _ = 1, 5 do
    run:run(200)
    local memory = machine.memory(run.server.process.pid)
    settled = settled or memory
    assert(memory <= settled * MOST_GROWTH, ("memory grew from %.1f to %.1f MB"):format(settled, memory))
    rows[#rows + 1] = {
      tostring(run.reloads),
      tostring(run.refused),
      tostring(run.requests),
      tostring(run.events),
      ("%.1f"):format(memory),
    }
  end
  return rows
end
