-- The project's folders, temporary ones, and whole files.

local scope = require "support.scope"
local uv = require "luv"

local files = {}

files.root = assert(uv.fs_realpath(debug.getinfo(1, "S").source:match "^@(.*)/" .. "/../.."))
files.build = os.getenv "WEIR_BUILD" or files.root .. "/build"
files.shared = os.getenv "WEIR_SHARED" or files.root .. "/../shared"

function files.exists(path)
  return uv.fs_stat(path) ~= nil
end

---@return string
function files.read(path)
  local file = assert(io.open(path, "rb"))
  local text = file:read "*a"
  file:close()
  return text
end

local function make_parents(path)
  local parent = path:match "^(.+)/[^/]+$"
  if not parent or files.exists(parent) then return end
  make_parents(parent)
  assert(uv.fs_mkdir(parent, tonumber("755", 8)))
end

---Makes the folders on the way, and returns `path`.
function files.write(path, text)
  make_parents(path)
  local file = assert(io.open(path, "wb"))
  assert(file:write(text))
  assert(file:close())
  return path
end

---Calls `visit` on all that is under `folder`, and on a folder after its contents. Follows no link.
local function walk(folder, visit)
  local listing = assert(uv.fs_scandir(folder))
  for name in uv.fs_scandir_next, listing do
    local path = folder .. "/" .. name
    local stat = uv.fs_lstat(path)
    if stat and stat.type == "directory" then walk(path, visit) end
    if stat then visit(path, stat.type) end
  end
end

---The paths of the regular files under `folder`, sorted.
---@return string[]
function files.list(folder)
  local paths = {}
  walk(folder, function(path, kind)
    if kind == "file" then paths[#paths + 1] = path end
  end)
  table.sort(paths)
  return paths
end

---A folder that ends with the test, holding `contents` (texts by relative path).
---@param contents? table<string, string>
---@return string
function files.temp_dir(contents)
  local folder = assert(uv.fs_mkdtemp(uv.os_tmpdir() .. "/weir-XXXXXX"))
  scope.own {
    dispose = function()
      walk(folder, os.remove)
      assert(os.remove(folder))
    end,
  }
  for name, text in pairs(contents or {}) do
    files.write(folder .. "/" .. name, text)
  end
  return folder
end

return files
