package stdlib

import "github.com/redstart-db/redstart/internal/lua"

func openCoroutine(s *lua.State) {
	s.NewLibrary("coroutine", lua.Exports{
		"create": create, "resume": resume, "running": running, "status": status, "wrap": wrap,
		"yield": func(s *lua.State, _ lua.Args) lua.Value { return s.Yield() },
	})
}

func create(s *lua.State, args lua.Args) lua.Value {
	if !args.At(1).IsLuaFunction() {
		s.ArgError(1, "Lua function expected")
	}
	return s.NewCoroutine(args[0]).Value()
}

func checkCoroutine(s *lua.State, args lua.Args) *lua.Coroutine {
	c := args.At(1).Coroutine()
	if c == nil {
		s.ArgError(1, "coroutine expected")
	}
	return c
}

func resume(s *lua.State, args lua.Args) lua.Value {
	results, err := s.Resume(checkCoroutine(s, args), args[1:])
	if err != nil {
		return s.Return(lua.Bool(false), err.Catch())
	}
	s.Push(lua.Bool(true))
	s.Return(results...)
	return s.Pushed(1 + len(results))
}

func running(s *lua.State, _ lua.Args) lua.Value {
	if c := s.Current(); c != nil {
		return c.Value()
	}
	return lua.Nil()
}

func status(s *lua.State, args lua.Args) lua.Value {
	return lua.String(string(checkCoroutine(s, args).Status()))
}

func wrap(s *lua.State, args lua.Args) lua.Value {
	c := create(s, args)
	return s.NewFunction(func(s *lua.State, args lua.Args) lua.Value {
		results, err := s.Resume(c.Coroutine(), args)
		if err != nil {
			return s.Raise(addPosition(s, err.Catch(), 1))
		}
		return s.Return(results...)
	}, c)
}
