package lab;

import io.fabric8.kubernetes.api.model.PodBuilder;
import org.apache.spark.deploy.k8s.SparkPod;
import org.apache.spark.deploy.k8s.features.KubernetesFeatureConfigStep;

/** A custom feature step, whose label shows that a real spark-submit made the pod. */
public final class LabelStep implements KubernetesFeatureConfigStep {
  @Override
  public SparkPod configurePod(SparkPod pod) {
    PodBuilder labelled = new PodBuilder(pod.pod()).editOrNewMetadata().addToLabels("feature-step", "ran").endMetadata();
    return new SparkPod(labelled.build(), pod.container());
  }
}
