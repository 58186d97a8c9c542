-- `weir test`: finds busted, and runs it to its end without letting it end the process.
-- luacheck: ignore 121 122
local native = require "weir.test.native"

local NO_BUSTED = 'weir test needs busted for Lua 5.1: run "apt install lua-busted", '
  .. 'or "luarocks --lua-version=5.1 install busted"'

---Where distributions and LuaRocks install for Lua 5.1, which a LuaJIT that was built elsewhere does not know.
local function add_search_paths()
  local machine = ({ x64 = "x86_64", arm64 = "aarch64" })[jit.arch] or jit.arch
  local home = os.getenv "HOME"
  for _, prefix in ipairs { "/usr/local", "/usr", home and home .. "/.luarocks" } do
    package.path = ("%s;%s/share/lua/5.1/?.lua;%s/share/lua/5.1/?/init.lua"):format(
      package.path,
      prefix,
      prefix
    )
    for _, lib in ipairs { "lib", "lib64", "lib/" .. machine .. "-linux-gnu" } do
      package.cpath = ("%s;%s/%s/lua/5.1/?.so"):format(package.cpath, prefix, lib)
    end
  end
end

---In a spec, `weir` has the helpers that need no pipeline.
local function spec_helpers()
  local weir = {}
  for name in ("array base64 equal hmac json null sha256 text time url uuid"):gmatch "%S+" do
    weir[name] = native.helpers[name]
  end
  return setmetatable(weir, {
    __index = function(_, name)
      if type(name) ~= "string" then return nil end
      error(("weir.%s is not available in a spec; run the pipeline with test.load"):format(name), 2)
    end,
  })
end

---@return string[]
local function default_roots()
  local lfs, roots = require "lfs", {}
  for name in lfs.dir "." do
    if name:find "^[^.].*_spec%.lua$" then roots[#roots + 1] = name end
  end
  table.sort(roots)
  if lfs.attributes("spec", "mode") == "directory" then roots[#roots + 1] = "spec" end
  return roots
end

---Busted looks in spec/ alone when it is given no files. Only its own parser can tell whether it was.
local function adapt_parser()
  local make_parser = require "busted.modules.cli"
  package.loaded["busted.modules.cli"] = function(options)
    local parser = make_parser(options)
    local parse = parser.parse
    function parser.parse(self, arguments)
      local parsed, problem = parse(self, arguments)
      if parsed and parsed.lua then error("--lua cannot be used: specs run inside weir", 0) end
      local is_default = parsed and #parsed.ROOT == 1 and parsed.ROOT[1] == "spec"
      for _, argument in ipairs(arguments) do
        is_default = is_default and argument ~= "spec"
      end
      if not is_default or parsed.version then return parsed, problem end
      local lfs = require "lfs"
      local here = lfs.currentdir()
      if not lfs.chdir(parsed.directory) then return parsed end
      parsed.ROOT = default_roots()
      lfs.chdir(here)
      if #parsed.ROOT == 0 then error("there is no *_spec.lua here, and no folder spec/", 0) end
      return parsed
    end
    return parser
  end
end

---@param arguments string[]
---@return boolean passed
return function(arguments)
  add_search_paths()
  if not package.searchpath("busted.runner", package.path) then error(NO_BUSTED, 0) end
  package.preload["weir"] = spec_helpers
  package.preload["weir.test"] = package.preload["weir.test.init"]
  adapt_parser()

  local Exit = {
    __tostring = function()
      return "os.exit was called"
    end,
  }
  ---@diagnostic disable-next-line: duplicate-set-field
  function os.exit(code)
    error(setmetatable({ passed = code == nil or code == true or code == 0 }, Exit))
  end

  arg = { "--ignore-lua", unpack(arguments) }
  -- Busted takes its name from its caller's file, and calls os.exit only if there is none.
  local ok, problem = pcall(require "busted.runner", { standalone = false })
  io.stdout:flush()
  if ok then return true end
  if getmetatable(problem) == Exit then return problem.passed end
  error(problem, 0)
end
