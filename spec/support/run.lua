-- Runs busted under LuaJIT with the harness loaded:  luajit spec/support/run.lua [OPTION...] SPEC...

local folder = arg[0]:match "^(.*)/[^/]*$" or "."
package.path = ("%s/../?.lua;%s/../?/init.lua;%s"):format(folder, folder, package.path)
table.insert(arg, 1, "--helper=" .. folder .. "/hooks.lua")
require "busted.runner" { standalone = false }
