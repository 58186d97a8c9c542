-- An HTTP server that records what it gets and answers as it is told.

local free_port = require "support.port"
local json = require "support.json"
local message = require "support.message"
local scope = require "support.scope"
local uv = require "luv"
local wait = require "support.wait"

---@class support.Answer
---@field status? integer 202 by default.
---@field headers? table<string, string|string[]|false>
---@field body? string
---@field json? any A body to encode.
---@field raw? string Bytes to write in place of a response.
---@field delay? number Seconds to wait first.
---@field hang? boolean Wait for `release`.
---@field close? boolean Close the connection: after the answer if one is given, else without any.

---A status, an answer, a list of these whose last repeats, or a function of the request and its number.
---@alias support.Script integer|support.Answer|(integer|support.Answer)[]|fun(request: support.Received, n: integer): any

---@class support.Received: support.Message
---@field time number When it came, by `now`.
---@field connection integer The number of its connection.

---@class support.Receiver
---@field port integer
---@field url string
---@field requests support.Received[]
---@field events table[] Every event that came, repeats too.
---@field accepted table[] Those in requests that got a 2xx.
---@field connections integer How many were opened.
---@field in_flight integer Requests not yet answered.
---@field most_in_flight integer
---@field package script support.Script?
---@field package scripted integer
---@field package held fun(answer: support.Answer)[]
---@field package sockets table<uv.uv_tcp_t, true>
---@field package listener uv.uv_tcp_t?
local Receiver = {}
Receiver.__index = Receiver

function Receiver:__tostring()
  return self.url
end

local function append(list, items)
  for _, item in ipairs(items) do
    list[#list + 1] = item
  end
end

local function as_answer(value)
  return type(value) == "table" and value or { status = value }
end

local function next_answer(self, request)
  local script = self.script
  self.scripted = self.scripted + 1
  if type(script) == "function" then return as_answer(script(request, self.scripted)) end
  if type(script) == "table" and script[1] then return as_answer(script[math.min(self.scripted, #script)]) end
  return as_answer(script)
end

local function disconnect(self, socket)
  if self.sockets[socket] then socket:close() end
  self.sockets[socket] = nil
end

local function write_answer(self, socket, answer, events)
  if not self.sockets[socket] then return end
  if answer.close and not (answer.status or answer.raw) then return disconnect(self, socket) end

  local status, bytes = answer.status or 202, answer.raw
  if not bytes then
    local body = answer.json ~= nil and json.encode(answer.json) or answer.body or ""
    local defaults = { ["content-type"] = answer.json ~= nil and "application/json" or nil }
    bytes = message.format(("HTTP/1.1 %d Answer"):format(status), answer.headers, body, defaults)
    if status < 300 then append(self.accepted, events) end
  end
  socket:write(bytes, function()
    if answer.close then disconnect(self, socket) end
  end)
end

local function serve(self, socket, request)
  local events = request:events()
  self.requests[#self.requests + 1] = request
  append(self.events, events)
  self.in_flight = self.in_flight + 1
  self.most_in_flight = math.max(self.most_in_flight, self.in_flight)

  local function finish(answer)
    self.in_flight = self.in_flight - 1
    write_answer(self, socket, answer, events)
  end
  local answer = next_answer(self, request)
  if answer.hang then
    self.held[#self.held + 1] = finish
  elseif answer.delay then
    wait.after(answer.delay, function()
      finish(answer)
    end)
  else
    finish(answer)
  end
end

local function accept(self)
  local socket = uv.new_tcp()
  self.listener:accept(socket)
  socket:nodelay(true)
  self.sockets[socket] = true
  self.connections = self.connections + 1
  local number = self.connections
  local feed = message.parser(function(request)
    ---@cast request support.Received
    request.time, request.connection = wait.now(), number
    serve(self, socket, request)
  end)
  socket:read_start(wait.guard(function(_, bytes)
    if not bytes then return disconnect(self, socket) end
    feed(bytes)
  end))
end

---Listens, on the same port each time.
function Receiver:start()
  self.listener = uv.new_tcp()
  assert(self.listener:bind("127.0.0.1", self.port))
  assert(self.listener:listen(1024, function()
    accept(self)
  end))
  return self
end

---Closes the open connections, as a server does with idle ones.
function Receiver:disconnect()
  for socket in pairs(self.sockets) do
    disconnect(self, socket)
  end
end

---Closes every connection and refuses new ones.
function Receiver:stop()
  if self.listener then self.listener:close() end
  self.listener = nil
  self:disconnect()
  return self
end

---Sets how requests are answered from now on. A function runs inside the loop, and must not wait.
---@param script? support.Script
function Receiver:respond(script)
  self.script, self.scripted = script, 0
end

---Answers the requests that hang.
---@param answer? integer|support.Answer
function Receiver:release(answer)
  local held = self.held
  self.held = {}
  for _, finish in ipairs(held) do
    finish(as_answer(answer))
  end
end

---Waits until that list has `count` entries or more, and returns it.
---@param list? "events"|"accepted"|"requests" "events" by default.
---@return table[]
function Receiver:wait_for(count, list)
  list = list or "events"
  wait.until_true(("%d %s at %s"):format(count, list, self.url), function()
    return #self[list] >= count
  end)
  return self[list]
end

---@param script? support.Script
---@return support.Receiver
function Receiver.new(script)
  local port = free_port()
  local self = setmetatable({
    port = port,
    url = "http://127.0.0.1:" .. port,
    requests = {},
    events = {},
    accepted = {},
    connections = 0,
    in_flight = 0,
    most_in_flight = 0,
    held = {},
    sockets = {},
  }, Receiver)
  self:respond(script)
  scope.own {
    release = function()
      self:respond(202)
      self:release()
    end,
    dispose = function()
      self:stop()
    end,
    describe = function()
      return ("--- %s got %d requests with %d events\n"):format(self.url, #self.requests, #self.events)
    end,
  }
  return self:start()
end

return Receiver
