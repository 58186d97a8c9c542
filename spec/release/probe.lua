-- A pipeline that asks the real `weir` module for its names, and answers /names with them. lua_names.lua runs it.
-- $WORDS lists what to look for in objects, which cannot be enumerated.
local weir = require "weir"

local found = {}

local function note(owner, name)
  found[#found + 1] = owner .. name
end

local function note_module(prefix, module)
  for name, value in pairs(module) do
    note(prefix, name)
    if type(value) == "table" then note_module(prefix .. name .. ".", value) end
  end
end

local function note_members(owner, object)
  for word in weir.env("WORDS"):gmatch "%S+" do
    local readable, value = pcall(function()
      return object[word]
    end)
    if readable and value ~= nil then note(owner .. ".", word) end
  end
end

---An option that resembles none is refused with a list of them all.
local function note_options(owner, call)
  local _, problem = pcall(call, { qqqqqqqqqqqq = true })
  for name in assert(tostring(problem):match "%(it takes (.-)%)", problem):gmatch "[^, ]+" do
    note(owner .. " option ", name)
  end
end

local declarations = 0

---@param nested? string[] Options that have options.
local function note_declaration(kind, nested)
  local function declare(options)
    declarations = declarations + 1
    weir[kind]("probe" .. declarations, options)
  end
  note_options("weir." .. kind, declare)
  for _, name in ipairs(nested or {}) do
    note_options(("weir.%s %s"):format(kind, name), function(options)
      declare { [name] = options }
    end)
  end
end

note_module("weir.", weir)
note_declaration("sink", { "batch", "retry", "oauth2", "tls", "claim_check", "dead_letter" })
note_declaration("service", { "oauth2", "tls" })
note_declaration("blobs", { "s3", "tls" })
note_declaration "store"
note_declaration "join"
note_options("weir.filter", weir.filter)
note_options("weir.verify.hmac", weir.verify.hmac)
for _, name in ipairs { "stripe", "standard" } do
  note_options("weir.verify." .. name, function(options)
    weir.verify[name]("whsec_a2V5", options)
  end)
end
note_options("weir.webhook", function(options)
  weir.webhook("/refused", options, print)
end)

-- A pipeline may call weir.config only once.
local setting = weir.env("SETTING", "")
note_options(setting == "" and "weir.config" or "weir.config " .. setting, function(options)
  weir.config(setting == "" and options or { [setting] = options })
end)

local service = weir.service("service", { url = "http://service" })
local blobs = weir.blobs("blobs", { dir = "blobs", url = "http://weir.test/blobs" })
local sink = weir.sink("sink", {
  url = "http://sink",
  on_failure = function(_, fail)
    note_members("failure", fail)
  end,
})
note_members("service", service)
note_members("blobs", blobs)
note_members("sink", sink)
note_members("store", weir.store("store", {}))
note_members("secret", weir.secret "WORDS")

weir.webhook("/hook", function(request)
  note_members("request", request)
  return { type = "probe", data = { n = 1 } }
end)

weir.on("probe", function(ev)
  note_members("event", ev)
  note_members("response", service:get "/")
  note_options("sink:send", function(options)
    sink:send(ev, options)
  end)
  note_options("weir.emit", function(options)
    weir.emit(ev, options)
  end)
  note_options("service:request", function(options)
    service:request("GET", "/", options)
  end)
  note_options("blobs:offload", function(options)
    blobs:offload(ev, options)
  end)
  sink:send(ev)
end)

weir.webhook("/names", function()
  return { type = "names" }
end)

weir.on("names", function()
  weir.reply { type = "names", data = found }
end)
