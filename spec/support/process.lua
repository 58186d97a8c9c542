-- Child processes. One that is still running when its test ends gets SIGTERM and must exit with 0.
-- A sanitizer's report, or a crash, fails the test whenever it happened.

local scope = require "support.scope"
local uv = require "luv"
local wait = require "support.wait"

---@class support.ProcessOptions
---@field env? table<string, any> Added to the environment; `false` removes a variable.
---@field cwd? string
---@field stdin? string
---@field any_exit? boolean For another project's server, which may end as it likes.

---@class support.Process
---@field pid integer
---@field stdout string
---@field stderr string
---@field code integer? Set once it has ended and all its output is read; 128 + N after signal N.
---@field package name string
---@field package handle uv.uv_process_t
---@field package awaited boolean?
local Process = {}
Process.__index = Process

local SANITIZERS = { TSAN_OPTIONS = "halt_on_error=1", UBSAN_OPTIONS = "print_stacktrace=1" }
local REPORTS = { "ERROR: %a+Sanitizer", "WARNING: ThreadSanitizer", "%.[ch]:%d+:%d+: runtime error:" }
local CRASHES = { [4] = "SIGILL", [6] = "SIGABRT", [7] = "SIGBUS", [8] = "SIGFPE", [11] = "SIGSEGV" }

-- Settings of the developer's shell must not reach weir, nor lead a client off this machine.
local function inherited(name)
  return not (name:find "^WEIR_" or name:find "^K_" or name == "PORT" or name:lower():find "_proxy$")
end

local function environment(additions)
  local variables, list = {}, {}
  for _, layer in ipairs { SANITIZERS, uv.os_environ(), additions } do
    for name, value in pairs(layer) do
      if layer == additions or inherited(name) then variables[name] = value end
    end
  end
  for name, value in pairs(variables) do
    if value then list[#list + 1] = name .. "=" .. tostring(value) end
  end
  return list
end

---Sends a signal such as "sighup", unless it has ended.
function Process:signal(name)
  if not self.handle:is_closing() then self.handle:kill(name) end
end

---Waits for its end, and returns its exit code.
---@param seconds? number
---@return integer
function Process:wait(seconds)
  self.awaited = true
  return wait.until_true(self.name .. " to end", function()
    return self.code
  end, seconds)
end

---SIGTERM; returns the exit code.
function Process:stop()
  self:signal "sigterm"
  return self:wait()
end

---kill -9.
function Process:kill()
  self:signal "sigkill"
  self:wait()
end

---Waits until its output holds a Lua pattern, and returns the first capture.
---@param stream? "stdout"|"stderr" "stderr" by default.
---@return string
function Process:wait_for(pattern, stream)
  return wait.until_true(("%q from %s"):format(pattern, self.name), function()
    local found = self[stream or "stderr"]:match(pattern)
    if not found and self.code then
      self.awaited = true
      error(
        ("%s exited with %d and never wrote %q:\n%s"):format(self.name, self.code, pattern, self.stderr),
        0
      )
    end
    return found
  end)
end

local function fault_of(self, must_succeed)
  for _, report in ipairs(REPORTS) do
    if self.stderr:find(report) then return "has a sanitizer's report" end
  end
  if CRASHES[self.code - 128] then return "died of " .. CRASHES[self.code - 128] end
  if must_succeed and self.code ~= 0 then return "exited with " .. self.code end
end

local function finish(self, options)
  local must_succeed = not self.awaited and not options.any_exit
  if not self.code then
    self:signal "sigcont"
    local stopped, problem = pcall(self.stop, self)
    if not stopped then
      self:kill()
      error(("%s:\n%s"):format(problem, self.stderr:sub(-8000)), 0)
    end
  end
  local fault = fault_of(self, must_succeed)
  if fault then error(("%s %s:\n%s"):format(self.name, fault, self.stderr:sub(-16000)), 0) end
end

---@param command any[] The program, found on the PATH, and its arguments. No shell reads them.
---@param options? support.ProcessOptions
---@return support.Process
function Process.spawn(command, options)
  options = options or {}
  local words = {}
  for i, word in ipairs(command) do
    words[i] = tostring(word)
  end
  local self =
    setmetatable({ name = table.concat(words, " "):sub(1, 200), stdout = "", stderr = "" }, Process)
  local pipes = { stdin = uv.new_pipe(), stdout = uv.new_pipe(), stderr = uv.new_pipe() }

  local open, code = 3, nil
  local function close(handle)
    handle:close()
    open = open - 1
    if open == 0 then self.code = code end
  end
  local handle, pid = uv.spawn(words[1], {
    args = { unpack(words, 2) },
    env = environment(options.env or {}),
    cwd = options.cwd,
    stdio = { pipes.stdin, pipes.stdout, pipes.stderr },
  }, function(status, signal)
    code = signal ~= 0 and 128 + signal or status
    close(self.handle)
  end)
  if not handle then error(("cannot run %s: %s"):format(words[1], pid), 2) end
  self.handle, self.pid = handle, pid

  for _, stream in ipairs { "stdout", "stderr" } do
    pipes[stream]:read_start(function(_, bytes)
      if not bytes then return close(pipes[stream]) end
      self[stream] = self[stream] .. bytes
    end)
  end
  pipes.stdin:write(options.stdin or "", function()
    pipes.stdin:close()
  end)

  scope.own {
    finish = function()
      finish(self, options)
    end,
    describe = function()
      return self.stderr == "" and "" or ("--- %s\n%s\n"):format(self.name, self.stderr:sub(-6000))
    end,
  }
  return self
end

---Spawns it and waits for its end.
---@param options? support.ProcessOptions
function Process.run(command, options)
  local process = Process.spawn(command, options)
  process:wait()
  return process
end

return Process
