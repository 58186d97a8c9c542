-- Ties the harness to busted. What a test or its before_each starts ends with that test, and what a
-- setup starts ends with its describe. A failure shows the logs of what was running.

local busted = require "busted"
local scope = require "support.scope"
local wait = require "support.wait"
require "support" -- Loaded here, it is shared by every file of a run.

local blocks, test = {}, nil

local function on(channel, fn)
  busted.subscribe(channel, function(...)
    fn(...)
    return nil, true
  end)
end

function scope.current()
  return test or blocks[#blocks]
end

-- Being outermost, these run before and after those of any spec.
busted.before_each(function()
  test = scope.new()
end)
busted.after_each(function()
  local ended = test
  test = nil
  ended:close()
end)

-- Only a test's `finally` can still fail it, and there is one to a test.
on({ "test", "start" }, function(element)
  if not test then return end
  test.skip = element.env.pending
  local finally, own = element.env.finally, nil
  element.env.finally = function(fn)
    own = fn
  end
  finally(function()
    if own then own() end
    test:close()
  end)
end)

for _, block in ipairs { "file", "describe" } do
  on({ block, "start" }, function()
    blocks[#blocks + 1] = scope.new()
  end)
  on({ block, "end" }, function(element, parent)
    local ok, problem = pcall(scope.close, table.remove(blocks))
    if not ok then busted.publish({ "error", block }, element, parent, problem, {}) end
  end)
end

local function show_logs()
  for _, block in ipairs(blocks) do
    io.write(block:describe())
  end
  io.write(test and test:describe() or "")
end

on({ "failure" }, show_logs)
on({ "error" }, show_logs)
on({ "exit" }, wait.close_loop)
