import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses, as a managed service might, each setting that the topic's own name mentions. */
public class RefusingPolicy implements CreateTopicPolicy {
  @Override
  public void validate(RequestMetadata request) {
    for (String setting : request.configs().keySet()) {
      if (request.topic().contains(setting.replace('.', '-'))) {
        throw new PolicyViolationException("Your plan does not include " + setting);
      }
    }
  }

  @Override
  public void configure(Map<String, ?> settings) {}

  @Override
  public void close() {}
}
