package app;

import jakarta.servlet.http.HttpSession;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.event.EventListener;
import org.springframework.session.events.SessionExpiredEvent;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** An ordinary application, which knows of Redis only through its properties. */
@SpringBootApplication
@EnableCaching
@RestController
public class Shop {
    public record Item(String name, int cents) {}

    private final AtomicInteger loads = new AtomicInteger();
    private final BlockingQueue<String> expiredUsers = new LinkedBlockingQueue<>();

    @Cacheable("prices")
    public String price(String item) {
        return item + " at load " + loads.incrementAndGet();
    }

    @CacheEvict(cacheNames = "prices", allEntries = true, beforeInvocation = true)
    public void reprice() {}

    @GetMapping("/login")
    public String login(HttpSession session) {
        session.setAttribute("user", "ada");
        return "welcome";
    }

    @GetMapping("/user")
    public String user(HttpSession session) {
        return String.valueOf(session.getAttribute("user"));
    }

    @GetMapping("/hurry")
    public String hurry(HttpSession session) {
        session.setMaxInactiveInterval(1);
        return "one second left";
    }

    @EventListener
    public void expired(SessionExpiredEvent event) {
        expiredUsers.add(event.getSession().getAttribute("user"));
    }

    public BlockingQueue<String> expiredUsers() {
        return expiredUsers;
    }
}
