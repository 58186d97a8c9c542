std = "luajit"
max_line_length = false -- stylua wraps the code.
self = false
exclude_files = { "build*/**", ".cache/**", "**/node_modules/**" }

files["**/*_spec.lua"] = { std = "+busted" }
files["spec/release/*.lua"] = { std = "+busted" }
files["bench/peer/*.lua"] = { std = "ngx_lua" }
files["lua/meta/*.lua"] = { unused_args = false, ignore = { "241" } } -- Annotations only.
