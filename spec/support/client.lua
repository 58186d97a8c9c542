-- An HTTP client for a port on loopback.

local events = require "support.events"
local message = require "support.message"
local scope = require "support.scope"
local uv = require "luv"
local wait = require "support.wait"

---@class support.Connection
---@field responses support.Message[] Those that have come and were not taken yet.
---@field closed boolean
---@field tcp uv.uv_tcp_t
---@field methods string[] Of the requests not yet answered.
local Connection = {}
Connection.__index = Connection

---Writes a request, or bytes as they are, and does not wait. Returns the connection.
---@param request support.Request|string
function Connection:send(request)
  if type(request) == "table" then
    self.methods[#self.methods + 1] = request.method or ""
    request = message.format_request(request)
  end
  -- A write may fail because the answer has come already; reading tells.
  if not self.closed then self.tcp:write(request, function() end) end
  return self
end

---Waits for the next response, a 100 too. nil if the connection ends first.
---@return support.Message?
function Connection:response_or_close()
  wait.until_true("a response", function()
    return self.responses[1] ~= nil or self.closed
  end)
  return table.remove(self.responses, 1)
end

---@return support.Message
function Connection:response()
  return self:response_or_close() or error("the connection closed with no response", 2)
end

function Connection:request(request)
  return self:send(request):response()
end

---Closes the writing side alone.
function Connection:shutdown()
  self.tcp:shutdown()
  return self
end

function Connection:wait_closed()
  wait.until_true("the server to close the connection", function()
    return self.closed
  end)
end

function Connection:close()
  if not self.closed then self.tcp:close() end
  self.closed = true
end

function Connection:read()
  local feed = message.parser(function(response)
    self.responses[#self.responses + 1] = response
    if response.status >= 200 then table.remove(self.methods, 1) end
  end, function()
    return self.methods[1] == "HEAD"
  end)
  self.tcp:read_start(wait.guard(function(_, bytes)
    if not bytes then self:close() end
    feed(bytes)
  end))
end

---@class support.Client
---@field port integer
local Client = {}
Client.__index = Client

function Client.new(port)
  return setmetatable({ port = port }, Client)
end

---A connection to keep alive, or nil and the reason.
---@return support.Connection?, string?
function Client:try_connect()
  local connection =
    setmetatable({ tcp = uv.new_tcp(), responses = {}, methods = {}, closed = false }, Connection)
  scope.own {
    release = function()
      connection:close()
    end,
  }
  local outcome
  connection.tcp:connect("127.0.0.1", self.port, function(problem)
    outcome = problem or true
  end)
  wait.until_true("a connection", function()
    return outcome
  end)
  if outcome ~= true then
    connection:close()
    return nil, outcome
  end
  connection.tcp:nodelay(true)
  connection:read()
  return connection
end

---@return support.Connection
function Client:connect()
  return (assert(self:try_connect()))
end

---Sends the requests at once, each on its own connection, and returns their responses in the same order.
---@param requests (support.Request|string)[]
---@return support.Message[]
function Client:all(requests)
  local connections, responses = {}, {}
  for i in ipairs(requests) do
    connections[i] = self:connect()
  end
  for i, request in ipairs(requests) do
    connections[i]:send(request)
  end
  for i, connection in ipairs(connections) do
    responses[i] = connection:response()
    connection:close()
  end
  return responses
end

---@param request support.Request|string
function Client:request(request)
  return self:all({ request })[1]
end

function Client:get(path, headers)
  return self:request { method = "GET", path = path, headers = headers }
end

function Client:post(path, headers, body)
  return self:request { method = "POST", path = path, headers = headers, body = body or "" }
end

-- These three take the arguments of their namesakes in support.events.

function Client:binary(event, options)
  return self:request(events.binary(event, options))
end

function Client:structured(event, options)
  return self:request(events.structured(event, options))
end

function Client:batch(members, options)
  return self:request(events.batch(members, options))
end

return Client
