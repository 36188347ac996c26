package server

import "github.com/redstart-db/redstart/internal/config"

// syncUsers keeps the users of the Sentinel port's server the same as this one's,
// so that a removed password works on neither.
func (s *Server) syncUsers(sentinelServer *Server) {
	share := func() {
		var declared []config.User
		for _, u := range s.Engine.Access.Users().Users() {
			declared = append(declared, config.User{Name: u.Name(), Rules: u.Rules()})
		}
		_ = sentinelServer.Engine.Do(func() {
			if err := sentinelServer.Engine.Access.Users().Replace(declared, ""); err != nil {
				s.Engine.Logger.Error("The Sentinel port keeps its old users", "error", err)
			}
			sentinelServer.Engine.Access.UsersChanged(nil)
		})
	}
	_ = s.Engine.Do(func() {
		s.Engine.Access.OnUsersChanged(share)
		share()
	})
}
