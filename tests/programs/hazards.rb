# What a perf map of YJIT's own would not survive, or would show. Run it with --yjit.
def spin(count)
  total = 0
  total += count while (count -= 1).positive?
  total
end

def compile_and_run(name)
  eval("def #{name}(count) = spin(count) + 1", binding, __FILE__, __LINE__)
  Array.new(100) { send(name, 50_000) }.last
end

puts RUBY_DESCRIPTION, ARGV.inspect, ENV.keys.grep(/RUBY/).sort.inspect
puts Dir.glob("/tmp/perf-#{Process.pid}.*").inspect

Process.wait(fork do
  Process.setrlimit(:NOFILE, 0)
  puts compile_and_run('without_descriptors')
end)

# The second overflows the machine's stack, which Ruby leaves from its handler of SIGSEGV.
nested = (1..200_000).reduce([]) { |inner, _| [inner] }
[-> { (endless = -> { endless.call }).call }, -> { Marshal.dump(nested) }].each do |overflow|
  overflow.call
rescue SystemStackError
  puts 'too deep'
end

RubyVM::YJIT.code_gc
puts Array.new(2) { Thread.new { Fiber.new { spin(200_000) }.resume } }.map(&:value).inspect
puts compile_and_run('at_last')
