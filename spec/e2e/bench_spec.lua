-- The benchmark's pipelines give the right events, and its long scenarios hold for a moment. Nothing is timed here.

local t = require "support"

package.path = t.root .. "/?.lua;" .. package.path
local bodies = require "bench.bodies"
local churn = require "bench.churn"
local soak = require "bench.soak"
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

describe("under load", function()
  it("reloads, broken ones among them, fail no request and lose no event", function()
    local run = churn.start()
    run:run(10)
    assert.equal(2, run.server:status().failed_reloads)
  end)

  it("the soak's books agree", function()
    local run = soak.start()
    run:run(2)
    assert.is_true(run:close_books().dead > 0)
  end)
end)
