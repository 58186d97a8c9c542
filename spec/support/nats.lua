-- Real NATS servers on loopback, alone or as a cluster.

local t = require "support"
local uv = require "luv"

local nats = {}

---The path of a server that is fit for weir, or skips the test.
function nats.need()
  if not dofile(t.build .. "/spec/manifest.lua").jetstream then t.skip_without "a build with nats.c" end
  local found = t.run { t.root .. "/scripts/nats-server", "--find" }
  if found.code ~= 0 then t.skip_without "nats-server (run scripts/nats-server)" end
  return (found.stdout:gsub("\n", ""))
end

---@class support.Nats
---@field name string
---@field port integer
---@field url string
---@field process support.Process
---@field package command string[]
---@field package dir string
local Nats = {}
Nats.__index = Nats

function Nats:__tostring()
  return self.url
end

---Also after `kill`, on the same port and with what it had stored.
function Nats:start()
  self.process = t.spawn(self.command, { any_exit = true, cwd = self.dir })
  self.process:wait_for "Server is ready"
  return self
end

function Nats:kill()
  self.process:kill()
end

---Calls JetStream's API, such as "STREAM.INFO.weir_line". nil if there is no answer within two seconds.
---@return table?
function Nats:ask(call, request)
  local tcp, received, body = uv.new_tcp(), "", request and t.json.encode(request) or ""
  tcp:connect("127.0.0.1", self.port, function(problem)
    if problem then return end
    tcp:write(("CONNECT {}\r\nSUB answer 1\r\nPUB $JS.API.%s answer %d\r\n%s\r\n"):format(call, #body, body))
    tcp:read_start(function(_, bytes)
      received = received .. (bytes or "")
    end)
  end)
  local answered, answer = pcall(t.wait_until, call, function()
    return received:match "MSG answer 1 %d+\r\n(.-)\r\n"
  end, 2)
  tcp:close()
  return answered and t.json.decode(answer) or nil
end

local function new(command, name, settings)
  local dir, port = t.temp_dir { ["server.conf"] = settings }, t.free_port()
  local flags = "--jetstream --addr=127.0.0.1 --port=%d --name=%s --store_dir=. --config=server.conf"
  for flag in flags:format(port, name):gmatch "%S+" do
    table.insert(command, flag)
  end
  local self = setmetatable(
    { name = name, port = port, url = "nats://127.0.0.1:" .. port, command = command, dir = dir },
    Nats
  )
  return self:start()
end

---@param settings? string More lines for its configuration file.
---@param command? any[] How to run the server, if not plainly.
---@return support.Nats
function nats.server(settings, command)
  return new(command or { nats.need() }, "alone", settings or "debug: false")
end

---@class support.Cluster
---@field url string Of all its servers.
---@field [integer] support.Nats
local Cluster = {}
Cluster.__index = Cluster

function Cluster:__tostring()
  return self.url
end

---@return support.Nats?, table?
local function current_leader(cluster, stream)
  for _, server in ipairs(cluster) do
    local info = not server.process.code and server:ask("STREAM.INFO." .. stream)
    if info and info.cluster and info.cluster.leader == server.name then
      return server, info.cluster.replicas
    end
  end
end

---Waits until a server leads the stream, and returns it.
---@return support.Nats
function Cluster:leader(stream)
  return t.wait_until("a leader of " .. stream, function()
    return current_leader(self, stream) or t.sleep(0.2)
  end)
end

local function is_whole(cluster, streams)
  for _, stream in ipairs(streams) do
    local _, others = current_leader(cluster, stream)
    if not (others and others[1].current and others[2].current) then return false end
  end
  return true
end

---Starts servers that were killed, and waits until all three have all that these streams hold. Now and then one
---stalls while it recovers, and never takes up a stream. Then they are started again, as an operator would.
---@param servers support.Nats[]
function Cluster:rejoin(servers, streams)
  local function have_caught_up()
    return is_whole(self, streams) or t.sleep(0.2)
  end
  for _ = 1, 5 do
    for _, server in ipairs(servers) do
      server:start()
    end
    if pcall(t.wait_until, "every copy to be current", have_caught_up, 20) then return end
    for _, server in ipairs(servers) do
      server:kill()
    end
  end
  error "the servers do not catch up"
end

local function start_three(program)
  local ports = { t.free_port(), t.free_port(), t.free_port() }
  local routes = ("nats://127.0.0.1:%d, nats://127.0.0.1:%d, nats://127.0.0.1:%d"):format(unpack(ports))
  local self = setmetatable({}, Cluster)
  for i, port in ipairs(ports) do
    local settings = ("cluster { name: test, listen: 127.0.0.1:%d, routes: [%s] }"):format(port, routes)
    self[i] = new({ program }, "n" .. i, settings)
  end
  self.url = table.concat(t.pluck(self, "url"), ",")
  return self
end

local function holds_three_copies(server)
  local refusals = 0
  t.wait_until("the cluster to form", function()
    local answer = server:ask("STREAM.CREATE.probe", { name = "probe", num_replicas = 3, storage = "memory" })
    if answer and answer.error and answer.error.description:find "no suitable peers" then
      refusals = refusals + 1
    end
    return answer and not answer.error or refusals == 10 or t.sleep(0.3)
  end)
  return refusals < 10
end

---Three servers. Now and then their first election leaves one out for good, and then others take their place.
---@return support.Cluster
function nats.cluster()
  local program = nats.need()
  for _ = 1, 5 do
    local self = start_three(program)
    if holds_three_copies(self[1]) then return self end
    for _, server in ipairs(self) do
      server:kill()
    end
  end
  error "three servers do not form a cluster"
end

return nats
