-- Writes the lists of names of the release $RELEASE. scripts/pin-release runs it.

local t = require "support"

local names = require "release.names"

for _, kind in ipairs(names.KINDS) do
  it("writes the list of " .. kind, function()
    local version, list = os.getenv "RELEASE", {}
    for name in pairs(names.of(kind, version)) do
      table.insert(list, name)
    end
    table.sort(list)
    t.files.write(names.file(kind, version), table.concat(list, "\n") .. "\n")
  end)
end
