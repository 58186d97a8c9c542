-- A name that has been released stays. New ones may come.

local t = require "support"

local names = require "release.names"
local releases = require "release.releases"

for _, version in ipairs(releases.versions()) do
  describe("this weir has every name of " .. version, function()
    for _, kind in ipairs(names.KINDS) do
      it("in " .. kind .. ".txt", function()
        local pinned, present, gone = t.files.read(names.file(kind, version)), names.of(kind, version), {}
        assert.matches("%S", pinned)
        for name in pinned:gmatch "[^\r\n]+" do
          if not present[name] then table.insert(gone, name) end
        end
        assert.equal("", table.concat(gone, "\n"))
      end)
    end
  end)
end
