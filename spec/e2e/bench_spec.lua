-- The benchmark's pipelines give the right events for every body. Nothing is timed here.

local t = require "support"

package.path = t.root .. "/?.lua;" .. package.path
local bodies = require "bench.bodies"
local workloads = require "bench.workloads"

describe("the workload", function()
  for _, workload in ipairs(workloads.list) do
    it(workload.name .. " passes its check", function()
      local out = t.receiver()
      local server = workloads.start_weir(workload, out.url)
      for _, body in ipairs(bodies.names) do
        workloads.check(workload, body, server, out)
      end
    end)
  end

  it("fails its check against a pipeline that does another job", function()
    local out = t.receiver()
    local server = workloads.start_weir(workloads.named "filter-batch", out.url)
    assert.error_matches(function()
      workloads.check(workloads.named "edit-batch", "order", server, out)
    end, "wrong event")
  end)
end)
