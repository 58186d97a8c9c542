-- Asks the built weir for every name that users can depend on. Each kind is a function from a release's version
-- to a list; those that need a queue to look at use that release's.

local t = require "support"

local releases = require "release.releases"

local kinds = {}

local function output_of(result)
  assert(result.code == 0, result.stdout .. result.stderr)
  return result.stdout
end

local function matches(text, pattern)
  local list = {}
  for found in text:gmatch(pattern) do
    list[#list + 1] = found
  end
  return list
end

function kinds.symbols()
  local listing = t.run { "nm", "--dynamic", "--defined-only", t.build .. "/libweir.so" }
  return matches(output_of(listing), " %u (%S+)")
end

function kinds.lua()
  local words = {}
  for _, path in ipairs(t.files.list(t.root .. "/lua/meta")) do
    local annotations = t.files.read(path)
    for _, pattern in ipairs { "@field (%l[%w_]*)", "\nfunction %a+[.:]([%w_]+)", "\n%a+%.([%w_]+) =" } do
      words[#words + 1] = table.concat(matches(annotations, pattern), " ")
    end
  end
  local env = { WORDS = table.concat(words, " "), NAMES = t.temp_dir() .. "/names" }
  output_of(t.weir({ "test", "lua_names.lua" }, { cwd = releases.folder, env = env }))
  return matches(t.files.read(env.NAMES), "[^\n]+")
end

local function add_command(names, words)
  local command = table.concat({ "weir", unpack(words) }, " ")
  local arguments = { unpack(words) }
  table.insert(arguments, "--help")
  local help = output_of(t.weir(arguments))
  table.insert(names, command)
  local flags = help:match "\nFlags:(\n.-\n)\n" or ""
  for flag, argument in flags:gmatch "\n  (%-%-[%w-]+)( ?%S*)" do
    table.insert(names, ("%s %s%s"):format(command, flag, #argument > 1 and " VALUE" or ""))
  end
  for variable in flags:gmatch "%[(%$[%u_]+)%]" do
    table.insert(names, command .. " " .. variable)
  end
  for name in (help:match "\nCommands:(\n.-\n)\n" or ""):gmatch "\n  (%l%S*)" do
    local longer = { unpack(words) }
    table.insert(longer, name)
    add_command(names, longer)
  end
  return names
end

function kinds.commands()
  return add_command({}, {})
end

-- The members of these are the user's to name.
local BY_NAME = { ["status .sinks"] = true, ["status .joins"] = true }

local function add_fields(names, path, value)
  local is_event = type(value) == "table" and value.specversion
  if type(value) ~= "table" or is_event then return end
  for key, member in pairs(value) do
    local inner = path .. (type(key) == "number" and "[]" or BY_NAME[path] and ".*" or "." .. key)
    if type(key) == "string" and not BY_NAME[path] then table.insert(names, inner) end
    add_fields(names, inner, member)
  end
end

function kinds.json(version)
  local out, names = t.receiver { hang = true }, {}
  local server = releases.server(version, out):start()
  local events = t.files.write(
    server.dir .. "/events.json",
    t.json.encode(t.event { type = "chain", data = { link = 0 } })
  )
  for command, operands in pairs {
    status = {},
    reload = {},
    ["dlq list"] = {},
    ["dlq replay"] = { "--all", "--dry-run" },
    ["dlq purge"] = { "--all", "--dry-run" },
    ["sink peek"] = { "paused" },
    ["sink pause"] = { "paused" },
    ["sink purge"] = { "retired" },
    check = { server.file },
    eval = { server.file, events },
  } do
    local arguments = matches(command .. " --json", "%S+")
    for _, operand in ipairs(operands) do
      table.insert(arguments, operand)
    end
    for line in output_of(server:cli(unpack(arguments))):gmatch "[^\n]+" do
      add_fields(names, command .. " ", t.json.decode(line))
    end
  end
  return names
end

function kinds.metrics(version)
  local server = releases.server(version, t.receiver(), { metrics = "127.0.0.1:0" }):start()
  local port = server:wait_for_log "metrics at http://127.0.0.1:(%d+)/metrics"
  local text = t.client(tonumber(port)):get("/metrics"):expect(200).body
  local names = matches(text, "# TYPE ([^\n]+)")
  for metric, labels in text:gmatch "\n([%w_]+)(%b{})" do
    for label in labels:gmatch '([%w_]+)="' do
      table.insert(names, ("%s{%s}"):format(metric, label))
    end
  end
  return names
end

local names = { KINDS = { "symbols", "lua", "commands", "json", "metrics" } }

---@return table<string, true>
function names.of(kind, version)
  local set = {}
  for _, name in ipairs(kinds[kind](version)) do
    set[name] = true
  end
  return set
end

---Where a release's list of that kind is.
function names.file(kind, version)
  return ("%s/%s/%s.txt"):format(releases.folder, version, kind)
end

return names
