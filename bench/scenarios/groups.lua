-- The memory that 100,000 open groups take, each with a part of 1 KB.

local machine = require "bench.machine"
local t = require "support"

local GROUPS, BATCH = 100000, 500
local PART = '{"specversion":"1.0","id":"%s-%d","source":"/bench","type":"%s","pair":"p%d","data":"%s"}'

local function send_parts(server, kind)
  local connection, data = server:connect(), ("x"):rep(1024)
  for first = 1, GROUPS, BATCH do
    local members = {}
    for n = first, first + BATCH - 1 do
      members[#members + 1] = PART:format(kind, n, kind, n, data)
    end
    connection:request(t.batch(members)):expect(202)
  end
end

return function()
  local server = t.start("bench/pipelines/groups.lua", { flags = { workers = 1, queue = "disk" } })
  local rows = { { "Peak memory with 100,000 open groups of 1 KB", "Measured", "Goal" } }
  local function add(when, counts)
    server:wait_for_counts("pairs", counts)
    local _, peak = machine.memory(server.process.pid)
    assert(peak < 64, ("%s: %.0f MB"):format(when, peak))
    rows[#rows + 1] = { when, ("%.0f MB"):format(peak), "under 64 MB" }
  end

  send_parts(server, "first")
  add("While they open", { open_groups = GROUPS })
  server:kill()
  server:start()
  add("After a kill and a start", { open_groups = GROUPS })
  send_parts(server, "second")
  add("While they complete", { open_groups = 0, backlog = 0, dead = 0, delivered = 2 * GROUPS })
  return rows
end
