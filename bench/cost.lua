-- What one piece of work costs a server in CPU time and memory, and the means to make large requests.

local machine = require "bench.machine"
local numbered = require "support.numbered"
local t = require "support"

local cost = {}

---Does the work. Returns the server's CPU time in ms, and how far its peak memory rose, in MB.
---@param server support.Server
---@param work fun()
function cost.of(server, work)
  local pid = server.process.pid
  local cpu, resident = machine.cpu_seconds(pid), machine.memory(pid)
  work()
  local _, peak = machine.memory(pid)
  return (machine.cpu_seconds(pid) - cpu) * 1000, peak - resident
end

---The text of an event with these further members, whose id is "#".
---@param members? string
function cost.event(members)
  return '{"specversion":"1.0","id":"#","source":"/s","type":"t"' .. (members and "," .. members or "") .. "}"
end

---A batch of `count` such events.
function cost.batch(count, members)
  return t.batch("[" .. numbered(count, cost.event(members)) .. "]")
end

---The start of a request in binary mode, without the empty line.
cost.HEAD = "POST / HTTP/1.1\r\nhost: x\r\nce-specversion: 1.0\r\nce-id: a\r\nce-source: /s\r\nce-type: t\r\n"

return cost
