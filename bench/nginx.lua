-- nginx in its two roles: the peer, and the receiver that counts.

local machine = require "bench.machine"
local t = require "support"

local nginx = {}

---@class bench.Nginx: support.Client
---@field process support.Process

local function start(name, role, ports)
  local function read(file)
    return t.files.read(t.root .. "/bench/peer/" .. file)
  end
  local module = "nginx_" .. name .. ".lua"
  local folder =
    t.temp_dir { ["nginx.conf"] = read(name .. ".conf"):gsub("@([%u_]+)@", ports), [module] = read(module) }

  local server = t.client(ports.PORT) --[[@as bench.Nginx]]
  server.process = t.spawn(machine.pinned(role, "nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"))
  t.wait_until("nginx to listen", function()
    assert(not server.process.code, server.process.stderr)
    return server:try_connect()
  end):close()
  return server
end

function nginx.start_peer(sink_port)
  return start("peer", "server", { PORT = t.free_port(), SINK_PORT = sink_port })
end

---@return fun(): integer count How many events it has been sent.
function nginx.start_receiver(port)
  local receiver = start("receiver", "load", { PORT = port })
  return function()
    return tonumber(receiver:get("/count"):expect(200).body) --[[@as integer]]
  end
end

function nginx.version()
  return t.run({ "nginx", "-v" }).stderr:match "nginx/(%S+)"
end

return nginx
