-- The pinned releases, each a folder here that is named by its version.

local t = require "support"

local releases = { folder = t.root .. "/spec/release" }

---@return string[]
function releases.versions()
  local versions = {}
  for _, path in ipairs(t.files.list(releases.folder)) do
    versions[#versions + 1] = path:match "/([%d.]+)/data/queue%.db$"
  end
  return versions
end

---A server, not started yet, on a copy of that release's data directory.
---@param out support.Receiver For every sink.
---@param flags? table
function releases.server(version, out, flags)
  flags = flags or {}
  flags.queue = "disk"
  local server = t.server("spec/release/pipeline.lua", { env = { OUT = out }, flags = flags })
  local data = ("%s/%s/data"):format(releases.folder, version)
  for _, path in ipairs(t.files.list(data)) do
    t.files.write(server.data_dir .. path:sub(#data + 1), t.files.read(path))
  end
  return server
end

return releases
