-- Owns what a test starts, and ends it in an order that lets weir stop cleanly.

---@class support.Resource
---@field release? function Stops holding weir up: closes a connection, answers what was kept waiting.
---@field finish? function Ends a process, and raises if it ended badly.
---@field dispose? function Frees what remains.
---@field describe? fun(): string What to show when a test fails.

---@class support.Scope
---@field resources support.Resource[]
---@field skip? fun(why: string) Ends its test as skipped.
local scope = {}
scope.__index = scope

function scope.new()
  return setmetatable({ resources = {} }, scope)
end

---The scope that new resources belong to. hooks.lua and `scope.run` replace this.
---@return support.Scope
function scope.current()
  error "the harness needs spec/support/run.lua, or scope.run"
end

---@param resource support.Resource
function scope.own(resource)
  table.insert(scope.current().resources, resource)
end

---Ends everything, newest first, and then raises whatever went wrong.
function scope:close()
  local resources, problems = self.resources, {}
  self.resources = {}
  for _, phase in ipairs { "release", "finish", "dispose" } do
    for i = #resources, 1, -1 do
      if resources[i][phase] then
        local ok, problem = pcall(resources[i][phase])
        if not ok then problems[#problems + 1] = tostring(problem) end
      end
    end
  end
  if #problems > 0 then error(table.concat(problems, "\n"), 0) end
end

function scope:describe()
  local parts = {}
  for _, resource in ipairs(self.resources) do
    if resource.describe then parts[#parts + 1] = resource.describe() end
  end
  return table.concat(parts)
end

---Calls `fn` in a scope of its own, and returns its first result.
function scope.run(fn)
  local outer, inner = scope.current, scope.new()
  scope.current = function()
    return inner
  end
  local ok, result = xpcall(fn, debug.traceback)
  local logs = ok and "" or inner:describe()
  local closed, problem = pcall(inner.close, inner)
  scope.current = outer
  if not ok then error(logs .. tostring(result), 0) end
  if not closed then error(problem, 0) end
  return result
end

return scope
