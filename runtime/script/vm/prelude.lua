-- Turns a stock LuaJIT into the guarded environment. It runs once in each state, before any script.
-- It replaces parts of the standard library, which the linters would otherwise take for mistakes.
-- luacheck: ignore 121 122
---@diagnostic disable: duplicate-set-field, inject-field

---@type table<string, any> What the C files of this folder offer.
local core = ...

local G, package = _G, package
local error, getmetatable, ipairs, pairs, rawset = error, getmetatable, ipairs, pairs, rawset
local pcall, setmetatable, tostring, type = pcall, setmetatable, tostring, type
local concat, format = table.concat, string.format
local check_depth, gmatch, gsub = core.check_depth, core.gmatch, core.gsub
local sealed = false

---Raises an error at the user's line.
---@param message string A format, if more arguments follow.
local function fail(message, ...)
  core.raise(select("#", ...) > 0 and format(message, ...) or message)
end

-- What reaches outside the state ---------------------------------------------------------------------

local needs_unsafe = {}

local function remove_unsafe()
  for _, name in ipairs { "io", "debug", "jit", "ffi" } do
    G[name], package.loaded[name], needs_unsafe[name] = nil, nil, true
  end
  for _, modules in ipairs { package.preload, package.loaded } do
    for name in pairs(modules) do
      if name == "ffi" or name == "string.buffer" or name:find "^jit%." or name:find "^thread%." then
        modules[name], needs_unsafe[name] = nil, true
      end
    end
  end
  local allowed = { clock = true, date = true, difftime = true, time = true }
  for name in pairs(os) do
    if not allowed[name] then os[name] = nil end
  end
  -- newproxy gives finalizers, in which no hook can stop a loop.
  G.dofile, G.loadfile, G.newproxy, string.dump = nil, nil, nil, nil
  package.loadlib, package.searchpath, package.cpath = nil, nil, ""

  local load = load
  function G.load(chunk, name, _, ...)
    check_depth()
    return load(chunk, name, "t", ...)
  end
  G.loadstring = G.load
end

if not core.unsafe then remove_unsafe() end

-- Time and chance ------------------------------------------------------------------------------------

local date, time, floor = os.date, os.time, math.floor

function os.time(fields)
  return fields == nil and floor(core.now()) or time(fields)
end

function os.date(layout, seconds)
  return date(layout, seconds or floor(core.now()))
end

math.randomseed(core.seed)

-- What could run for ever, or overflow the C stack -----------------------------------------------------

string.find, string.match, string.gmatch, string.gsub = core.find, core.match, gmatch, gsub

function string.format(...)
  check_depth()
  return format(...)
end

local sort = table.sort
local LONGEST_UNWATCHED_SORT = 2000

local function less(a, b)
  return a < b
end

-- The hook fires only in Lua code, so a long sort is given some to run.
function table.sort(list, comparator)
  check_depth()
  if comparator == nil and type(list) == "table" and #list > LONGEST_UNWATCHED_SORT then comparator = less end
  return sort(list, comparator)
end

local xpcall, is_stopping = xpcall, core.is_stopping

-- The handler of an error that the hook raised would run inside the hook, where nothing can stop it.
function G.xpcall(fn, handler, ...)
  if type(handler) ~= "function" then return xpcall(fn, handler) end
  return xpcall(fn, function(problem)
    if is_stopping() then return problem end
    return handler(problem)
  end, ...)
end

local collectgarbage = collectgarbage

-- The watchdog has to know when a whole collection runs; guard.c says why.
---@return any
function G.collectgarbage(option, amount)
  local is_whole = option == nil or option == "collect" or (option == "step" and (amount or 0) > 0)
  if not is_whole then return collectgarbage(option, amount) end
  core.collect()
  return option == "step" or 0
end

local note_metatable = core.note_metatable

-- A table that came from JSON remembers that through its metatable.
function G.setmetatable(...)
  local target = ...
  if type(target) == "table" and getmetatable(target) then note_metatable(target) end
  return setmetatable(...)
end

-- Coroutines -------------------------------------------------------------------------------------------

local create, resume, status, yield = coroutine.create, coroutine.resume, coroutine.status, coroutine.yield
local running, isyieldable = coroutine.running, coroutine.isyieldable
local enter, leave, in_coroutine = core.enter, core.leave, core.in_coroutine

---Coroutines that are in the middle of a wait. To the script they are still running.
local waiting = setmetatable({}, { __mode = "k" })

---Passes a wait outwards, from the coroutine to its resumer, until the coroutine itself yields or ends.
local function relay(co, entered, ...)
  if not leave(entered) then return ... end
  waiting[co] = true
  yield()
  waiting[co] = nil
  return relay(co, enter(co), resume(co))
end

local function resume_through_waits(co, ...)
  if waiting[co] then return false, "cannot resume a coroutine that is waiting" end
  return relay(co, enter(co), resume(co, ...))
end

local function results_or_raise(ok, ...)
  if not ok then error((...), 0) end
  return ...
end

coroutine.resume, coroutine.yield = resume_through_waits, core.yield

function coroutine.wrap(fn)
  local co = create(fn)
  return function(...)
    return results_or_raise(resume_through_waits(co, ...))
  end
end

function coroutine.status(co)
  return waiting[co] and "normal" or status(co)
end

function coroutine.running()
  if in_coroutine() then return running() end
  return nil
end

function coroutine.isyieldable()
  return in_coroutine() and isyieldable()
end

-- Modules ----------------------------------------------------------------------------------------------

local loaded, preload, stock_loaders, stock_path =
  package.loaded, package.preload, package.loaders, package.path
local loading = {}

local function find_preloaded(name)
  return preload[name]
end

local function find_embedded(name)
  local stem = gsub(name, "%.", "/")
  return core.load_embedded(stem .. ".lua") or core.load_embedded(stem .. "/init.lua")
end

local function find_users(name)
  if sealed then fail("module '%s' is not loaded yet; require it at the top level", name) end
  local stem, tried = gsub(name, "%.", "/"), {}
  for template in gmatch(package.path, "[^;]+") do
    local chunk, path = core.load_file((gsub(template, "%?", { ["?"] = stem })))
    if chunk then return chunk end
    tried[#tried + 1] = path
  end
  return "no file " .. concat(tried, " or ")
end

---Looks where Lua itself would. The pipeline's own path stays as the script set it.
local function find_installed(name)
  local own_path = package.path
  package.path = stock_path
  local ok, found = pcall(stock_loaders[2], name)
  package.path = own_path
  if not ok then error(found, 0) end
  if type(found) ~= "function" then found = stock_loaders[3](name) end
  if type(found) ~= "function" then found = stock_loaders[4](name) end
  return type(found) == "function" and found or nil
end

package.path = "?.lua;?/init.lua"
package.loaders = { find_preloaded, find_embedded, find_users, core.unsafe and find_installed or nil }

local function find_module(name)
  local reasons = {}
  for _, loader in ipairs(package.loaders) do
    local found = loader(name)
    if type(found) == "function" then return found end
    if type(found) == "string" then reasons[#reasons + 1] = found end
  end
  fail("module '%s' not found: %s", name, concat(reasons, "; "))
end

local function require(name)
  if type(name) ~= "string" then fail("require takes a module's name, not a %s value", type(name)) end
  if needs_unsafe[name] then fail("module '%s' needs --unsafe", name) end
  if loaded[name] then return loaded[name] end
  if loading[name] then fail("module '%s' requires itself, or failed to load before", name) end
  local chunk = find_module(name)
  loading[name] = true
  local module = chunk(name)
  loading[name] = nil
  if module == nil then module = loaded[name] or true end
  loaded[name] = module
  return module
end

G.require = require
loaded["weir.vm"] = { fail = fail, where = core.where, type = core.type_name }

-- What C calls -----------------------------------------------------------------------------------------

local next_step, after_wait, pause_if_asked = core.next_step, core.after_wait, core.pause_if_asked

local function run(fn, ...)
  if fn then return run(next_step(fn(...))) end
end

local function run_steps()
  return run(next_step())
end

local function after_pause(...)
  pause_if_asked()
  return ...
end

-- C cannot go on after a yield, so a second C function delivers the results.
local function wrap_waiting(call)
  return function(...)
    return after_pause(after_wait(call(...)))
  end
end

-- To LuaJIT these characters are letters, so text pasted from a document would read as an unset global.
setmetatable(G, {
  __index = function(_, name)
    if type(name) == "string" and (name:find "\194\160" or name:find "\226\128[\152\153\156\157]") then
      fail("'%s' has a typographic quote or a no-break space; type a plain one", name)
    end
  end,
})

-- __newindex sees only absent keys, so the globals move to a table behind _G.
local function seal()
  local globals = setmetatable({}, getmetatable(G))
  for name, value in pairs(G) do
    rawset(globals, name, value)
    G[name] = nil
  end
  local function refuse(_, name)
    fail(
      "cannot assign the global '%s' in a handler; make it a local, or keep it in a weir.store",
      tostring(name)
    )
  end
  setmetatable(G, { __index = globals, __newindex = refuse, __metatable = false })
  sealed = true
end

return run_steps, wrap_waiting, require, seal
