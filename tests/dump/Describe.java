// SPDX-License-Identifier: MIT
import java.io.File;
import java.io.IOException;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.graalvm.visualvm.lib.jfluid.heap.*;

/** For each dump, prints a line of JSON with all that VisualVM finds in it. */
public class Describe {
    static String quote(String text) {
        return text.chars().mapToObj(c -> String.format("\\u%04x", c))
                .collect(Collectors.joining("", "\"", "\""));
    }

    static String join(Stream<String> items, String open, String close) {
        return items.collect(Collectors.joining(",", open, close));
    }

    static String id(Instance instance) {
        return instance == null ? "0" : Long.toString(instance.getInstanceId());
    }

    static String field(FieldValue value) {
        return "\"" + value.getField().getName() + "\":"
                + (value instanceof ObjectFieldValue object ? id(object.getInstance()) : value.getValue());
    }

    static String describe(Heap heap, Instance instance) {
        Stream<String> elements = instance instanceof ObjectArrayInstance objects
                ? objects.getValues().stream().map(Describe::id)
                : instance instanceof PrimitiveArrayInstance bytes ? bytes.getValues().stream() : Stream.empty();

        return join(Stream.of(
                id(instance),
                Long.toString(instance.getJavaClass().getJavaClassId()),
                Long.toString(instance.getSize()),
                Long.toString(instance.getRetainedSize()),
                id(instance.getNearestGCRootPointer()),
                join(heap.getGCRoots(instance).stream().map(root -> quote(root.getKind())), "[", "]"),
                join(instance.getFieldValues().stream().map(Describe::field), "{", "}"),
                join(elements, "[", "]")), "[", "]");
    }

    static String describe(Heap heap, JavaClass type) {
        List<Instance> instances = type.getInstances();

        return join(Stream.of(quote(type.getName()), Integer.toString(type.getInstancesCount()),
                join(instances.stream().map(each -> describe(heap, each)), "[", "]")), "[", "]");
    }

    public static void main(String[] paths) throws IOException {
        for (String path : paths) {
            Heap heap = HeapFactory.createHeap(new File(path));

            System.out.println(join(heap.getAllClasses().stream().map(each -> describe(heap, each)), "[", "]"));
        }
    }
}
